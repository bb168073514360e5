"""One connection to the broker. It never reconnects: whoever uses it must learn of each break."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress

from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from rota_dispatch.nats.broker import MAX_MESSAGE
from rota_dispatch.nats.credentials import BROKER_NAME, Credentials

log = logging.getLogger(__name__)

# asyncio says this whenever nats-py closes a TLS connection, and it means nothing.
logging.getLogger("asyncio").addFilter(lambda record: "eof_received()" not in str(record.msg))

PATIENCE = 20
_closing: set[asyncio.Task[None]] = set()


class Broken(Exception):
    """The connection could not be made, or has been lost. The message says why."""


class Unwelcome(Broken):
    """Trying again will not help unless someone changes something."""


def _broken(error: BaseException | None) -> Broken:
    if isinstance(error, ssl.SSLCertVerificationError):
        return Unwelcome(f"its certificate is not this cluster's ({error.verify_message})")
    if isinstance(error, errors.AuthorizationError) or "Authorization Violation" in str(error):
        return Unwelcome("it refuses these credentials, which may have been revoked")
    if isinstance(error, TimeoutError):
        return Broken("it does not answer")
    if isinstance(error, ConnectionRefusedError):
        return Broken("nothing listens there")
    return Broken(str(error or "") or "it closed the connection")


class _Client(Client):
    async def _process_op_err(self, e: Exception) -> None:
        # nats-py would flush into the broken connection, fail, and never say that it has closed.
        self._pending, self._pending_data_size = [], 0
        await super()._process_op_err(e)


class Link:
    def __init__(self) -> None:
        self._client = _Client()
        self._outbox: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue()
        self._error: Exception | None = None
        self._lost = asyncio.Event()

    def publish(self, subject: str, data: bytes) -> None:
        self._outbox.put_nowait((subject, data))

    async def flush(self) -> None:
        """Wait until the broker has all that was published."""
        async with asyncio.timeout(PATIENCE):
            await self._outbox.join()
            await self._client.flush(PATIENCE)

    @classmethod
    @asynccontextmanager
    async def open(
        cls, credentials: Credentials, subjects: Iterable[str], hear: Callable[[str, bytes], None]
    ) -> AsyncIterator["Link"]:
        """If the connection breaks, the body is interrupted with Broken."""
        link = cls()

        async def received(message: Msg) -> None:
            try:
                if not link._lost.is_set():
                    hear(message.subject, message.data)
            except Exception:
                log.exception("Could not act on a message to %s", message.subject)

        try:
            async with asyncio.TaskGroup() as group:
                await link._connect(credentials)
                chores = group.create_task(link._pump()), group.create_task(link._watch())
                for subject in subjects:
                    await link._client.subscribe(subject, cb=received)
                yield link
                for chore in chores:
                    chore.cancel()
        except* (OSError, errors.Error) as failures:
            raise _broken(link._error or failures.exceptions[0]) from None
        finally:
            link._lost.set()
            # Over a link that has been cut, closing takes as long as TCP's patience lasts.
            _closing.add(task := asyncio.create_task(link._close()))
            task.add_done_callback(_closing.discard)

    async def _connect(self, credentials: Credentials) -> None:
        async def failed(error: Exception) -> None:
            self._error = error

        async def closed() -> None:
            self._lost.set()

        await self._client.connect(
            f"tls://{credentials.broker}",
            name=credentials.name,
            tls=credentials.tls,
            tls_hostname=BROKER_NAME,
            error_cb=failed,
            closed_cb=closed,
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            connect_timeout=PATIENCE // 2,
            pending_size=MAX_MESSAGE,
        )

    async def _pump(self) -> None:
        while True:
            await self._client.publish(*await self._outbox.get())
            self._outbox.task_done()

    async def _watch(self) -> None:
        await self._lost.wait()
        raise errors.ConnectionClosedError

    async def _close(self) -> None:
        with suppress(Exception):
            await self._client.close()
