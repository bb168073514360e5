import asyncio
import socket
import struct

import pytest

pytest.importorskip("nats")

from rota_dispatch.nats.link import _Client


def test_a_reset_with_data_unsent_is_noticed():
    async def story():
        peers, closed = asyncio.Queue(), asyncio.Event()

        async def broker(reader, writer):
            writer.write(b'INFO {"max_payload":1024}\r\n')
            await reader.readuntil(b"PING\r\n")
            writer.write(b"PONG\r\n")
            await peers.put(writer)

        async def on_close(*_):
            closed.set()

        async with await asyncio.start_server(broker, "127.0.0.1", 0) as server:
            client, port = _Client(), server.sockets[0].getsockname()[1]
            await client.connect(f"127.0.0.1:{port}", allow_reconnect=False, closed_cb=on_close)
            client._flusher_task.cancel()  # What is published now stays unsent.
            await client.publish("subject", b"data")
            peer = await peers.get()
            linger = struct.pack("ii", 1, 0)
            peer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            peer.transport.abort()
            await asyncio.wait_for(closed.wait(), 10)

    asyncio.run(story())
