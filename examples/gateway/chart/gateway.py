"""A gateway whose members know of each other, and whose answers take three seconds."""

import asyncio
import os
import signal
import socket
from collections import deque
from contextlib import suppress

BUGS = os.environ["BUGS"].split()
MEMBERS = 3
# What is kept for a member that is missing, until it returns.
backlog: deque[bytes] = deque(maxlen=None if "backlogGrows" in BUGS else 20)


async def watch_members() -> None:
    while True:
        with suppress(OSError):
            found = await asyncio.to_thread(socket.gethostbyname_ex, "members")
            if len(found[2]) < MEMBERS:
                backlog.append(os.urandom(1 << 20))
            else:
                backlog.clear()
        await asyncio.sleep(1)


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError, asyncio.IncompleteReadError):
        while True:
            path = (await reader.readuntil(b"\r\n\r\n")).split()[1]
            if path == b"/work":
                await asyncio.sleep(3)
            is_dead = path == b"/live" and backlog and "livenessNeedsPeers" in BUGS
            status = b"503 Unavailable" if is_dead else b"200 OK"
            writer.write(b"HTTP/1.1 %s\r\ncontent-length: 0\r\n\r\n" % status)
    writer.close()


async def main() -> None:
    loop = asyncio.get_running_loop()
    # Two seconds for its endpoint to go, and three for the last answers.
    drain = 0 if "cutsRequests" in BUGS else 5
    loop.add_signal_handler(signal.SIGTERM, loop.call_later, drain, os._exit, 0)
    # It stands for a program that takes a while to start.
    await asyncio.sleep(6)
    async with await asyncio.start_server(serve, port=8080, backlog=1024):
        await watch_members()


asyncio.run(main())
