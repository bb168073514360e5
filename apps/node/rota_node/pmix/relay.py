"""Joins each task that calls the offered port to the port that libpmix has chosen for itself."""

import contextlib
import socket
import threading

from rota_node.loop import CHUNK


def serve(listener: socket.socket, address: tuple[str, int]) -> None:
    """Returns at once."""
    threading.Thread(target=_accept, args=(listener, address), daemon=True).start()


def _accept(listener: socket.socket, address: tuple[str, int]) -> None:
    while True:
        threading.Thread(target=_join, args=(listener.accept()[0], address), daemon=True).start()


def _join(task: socket.socket, address: tuple[str, int]) -> None:
    with task, socket.socket() as library:
        library.connect(address)
        for end in task, library:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        (back := threading.Thread(target=_copy, args=(library, task), daemon=True)).start()
        _copy(task, library)
        back.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(CHUNK):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)
