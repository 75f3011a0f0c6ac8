"""Stalls of Python programs, with a known cause: stalls.py SCENE broken|fixed"""

import asyncio
import os
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor


def crunch_numbers():
    until = time.monotonic() + 0.2
    while time.monotonic() < until:
        sum(range(2000))


def read_settings():
    time.sleep(0.2)


async def ticker():
    latest = 0
    for _ in range(10):
        due = time.monotonic_ns() + 10_000_000
        await asyncio.sleep(0.01)
        latest = max(latest, time.monotonic_ns() - due)
    print("ticker.late", latest)


async def reload(broken):
    await asyncio.sleep(0.015)
    if broken:
        read_settings()  # blocks the loop
    else:
        await asyncio.to_thread(read_settings)
    await asyncio.sleep(0.15)


async def blocked_ticker(broken):
    """The ticker ends first, so it is not on the main path."""
    await asyncio.gather(ticker(), reload(broken))


def resize_image():
    time.sleep(0.06)


async def small_executor(broken):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2 if broken else 10))
    await asyncio.gather(*(asyncio.to_thread(resize_image) for _ in range(10)))


async def fetch(permits):
    async with permits:
        await asyncio.sleep(0.04)


async def semaphore(broken):
    permits = asyncio.Semaphore(8 if broken else 80)
    await asyncio.gather(*(fetch(permits) for _ in range(80)))


async def locked(broken):
    lock = asyncio.Lock()
    await asyncio.gather(*(fetch(lock if broken else asyncio.Lock()) for _ in range(8)))


async def tickers(_):
    await asyncio.gather(*(ticker() for _ in range(4)))


def echo(connection):
    while byte := connection.recv(1):
        connection.send(byte)


async def gil(broken):
    """A client in another process calls an echo thread until the computing is done."""
    ours, theirs = socket.socketpair()
    if not os.fork():
        until = time.monotonic() + 0.2
        while time.monotonic() < until:
            theirs.send(b"?")
            theirs.recv(1)
            time.sleep(0.001)
        os._exit(0)
    theirs.close()
    if not broken and not os.fork():
        crunch_numbers()
        os._exit(0)
    if broken:
        threading.Thread(target=crunch_numbers).start()
    echoing = threading.Thread(target=echo, args=[ours])
    echoing.start()
    echoing.join()


if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]](sys.argv[2] == "broken"))
