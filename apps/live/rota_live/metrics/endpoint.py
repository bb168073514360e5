"""Answers scrapes on threads of their own, so that a slow or eager scraper delays no pass."""

import asyncio
import logging
import socket
import sys
import threading
import time
from concurrent.futures import CancelledError
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import generate_latest

from rota_live.controller import Controller
from rota_live.metrics.figures import read_figures
from rota_live.settings import MetricsSettings, PrivacySettings

MAX_SCRAPERS = 16
TIMEOUT = 10
"""Seconds for which a scraper, or the controller, may be silent."""
MAX_DUTY = 0.05
"""The share of the time that goes into fresh figures, however often they are asked for."""
HIDDEN = "PrivateData is set. To serve metrics anyway, set MetricsParameters=ignore_private_data"

log = logging.getLogger(__name__)


class Endpoint(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = MAX_SCRAPERS

    def __init__(self, controller: Controller, host: str, port: int) -> None:
        self.address_family, *_, address = socket.getaddrinfo(host, port, type=self.socket_type)[0]
        super().__init__(address, _Scrape)  # type: ignore[arg-type]
        self._controller, self._loop = controller, asyncio.get_running_loop()
        self._scrapers: set[object] = set()
        self._reading = threading.Lock()
        self._page, self._fresh_until = b"", 0.0
        self._labels = frozenset[str]()
        self.socket.setblocking(False)
        self._loop.add_reader(self.socket, self.handle_request)

    def close(self) -> None:
        self._loop.remove_reader(self.socket)
        self.server_close()

    def is_private(self) -> bool:
        return self._controller.site.settings(PrivacySettings).hides_metrics

    def page(self) -> bytes:
        with self._reading:
            labels = self._controller.site.settings(MetricsSettings).metrics_labels
            if (began := time.monotonic()) >= self._fresh_until or labels != self._labels:
                reading = read_figures(self._controller)
                figures = asyncio.run_coroutine_threadsafe(reading, self._loop).result(TIMEOUT)
                self._page, self._labels = generate_latest(figures), labels
                self._fresh_until = began + min((time.monotonic() - began) / MAX_DUTY, 60)
            return self._page

    def verify_request(self, request: object, client_address: object) -> bool:
        self._scrapers.add(request)
        return len(self._scrapers) <= MAX_SCRAPERS

    def shutdown_request(self, request: Any) -> None:
        self._scrapers.discard(request)
        super().shutdown_request(request)

    def handle_error(self, request: object, client_address: object) -> None:
        if not isinstance(sys.exception(), OSError | CancelledError):
            log.exception("a scrape failed")


class _Scrape(BaseHTTPRequestHandler):
    server: Endpoint
    timeout = TIMEOUT

    def do_GET(self) -> None:
        if self.path.partition("?")[0] != "/metrics":
            return self.send_error(HTTPStatus.NOT_FOUND, explain="The metrics are at /metrics")
        if self.server.is_private():
            return self.send_error(HTTPStatus.FORBIDDEN, explain=HIDDEN)
        page = self.server.page()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        self.wfile.write(page)
        return None

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes are not news."""
