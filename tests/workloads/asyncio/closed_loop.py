"""Four clients with no pool, whose server blocks its loop now and then."""

import asyncio
import os
import signal
import socket
import time


async def handle(reader, writer):
    while line := await reader.readline():
        if line == b"slow\n":
            time.sleep(0.12)
        await asyncio.sleep(0.006)
        writer.write(b"ok\n")


async def serve():
    async with await asyncio.start_server(handle, sock=listener) as server:
        await server.serve_forever()


async def client(number):
    reader, writer = await asyncio.open_connection(*listener.getsockname())
    # The one that blocks the loop finishes first, so that the path goes through its victims.
    for turn in range(60 if number else 40):
        writer.write(b"slow\n" if not number and turn % 20 == 10 else b"fast\n")
        await reader.readline()


async def main():
    await asyncio.gather(*map(client, range(4)))


listener = socket.create_server(("127.0.0.1", 0))
if server_pid := os.fork():
    asyncio.run(main())
    os.kill(server_pid, signal.SIGTERM)
else:
    asyncio.run(serve())
