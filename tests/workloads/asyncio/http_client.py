"""http_client.py SERVER...: starts a server that prints its port, and makes one request of it."""

import asyncio
import subprocess
import sys

import aiohttp


async def fetch(session, url):
    async with session.get(url) as response:
        return await response.text()


async def main(port):
    async with aiohttp.ClientSession() as session:
        print(await asyncio.create_task(fetch(session, f"http://127.0.0.1:{port}/")))


with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True) as server:
    try:
        asyncio.run(main(server.stdout.readline().split()[-1]))
    finally:
        server.terminate()
