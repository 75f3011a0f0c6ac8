"""growth.py asyncio|uvloop: prints how much more is in use after many waits of every kind."""

import asyncio
import ctypes
import gc
import socket
import sys
import threading
import types
from contextlib import suppress

ROUNDS, THREADS = 600, 100
run = __import__(sys.argv[1]).run
token = object()


class Usage(ctypes.Structure):
    _fields_ = [("fields", ctypes.c_size_t * 10)]


mallinfo = ctypes.CDLL(None).mallinfo2
mallinfo.restype = Usage


def plain(*_):
    pass


def fail(_):
    raise ValueError


@types.coroutine
def generator():
    yield from asyncio.sleep(0)


class Awaitable:
    def __await__(self):
        return asyncio.sleep(0).__await__()


async def items():
    await asyncio.sleep(0)
    yield token


async def hold(lock):
    async with lock:
        await generator()
        await Awaitable()
        async for _ in items():
            pass


async def forever():
    await asyncio.get_running_loop().create_future()


async def one_round(lock, listener):
    loop = asyncio.get_running_loop()
    loop.call_soon(plain, token)
    loop.call_soon(fail, token)
    loop.call_soon_threadsafe(plain, token)
    loop.call_soon(plain, token).cancel()
    loop.call_later(0, plain, token)
    loop.call_later(60, plain, token).cancel()
    with suppress(TypeError):
        loop.call_soon(plain, token, no_such_keyword=token)
    await asyncio.gather(hold(lock), hold(lock))
    async with asyncio.TaskGroup() as group:
        group.create_task(hold(lock), name="named \udc80")
    await asyncio.tasks._PyTask(hold(lock))
    eagerly = {"eager_start": True} if sys.version_info >= (3, 12) else {}
    cancelled = asyncio.Task(forever(), loop=loop, **eagerly)
    loop.create_task(forever())  # and abandoned
    await asyncio.to_thread(plain, token)
    cancelled.cancel()
    await asyncio.wait([cancelled])
    with socket.socket() as client:
        client.setblocking(False)
        await loop.sock_connect(client, listener.getsockname())
        listener.accept()[0].close()


async def rounds(count):
    asyncio.get_running_loop().set_exception_handler(plain)
    lock = asyncio.Lock()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for _ in range(count):
            await one_round(lock, listener)
    gc.collect()


def in_use_after(count, threads):
    run(rounds(count))
    for _ in range(threads):
        thread = threading.Thread(target=run, args=[hold(asyncio.Lock())])
        thread.start()
        thread.join()
    gc.collect()
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()  # they hold names, and None
    shared = [token, plain, fail, hold.__qualname__, asyncio.Task, asyncio.TaskGroup._on_task_done]
    shared += [asyncio.Handle._run, type(asyncio.Handle._run), generator.__code__, "PENDING", None]
    return {
        "references": [sys.getrefcount(each) for each in shared],
        "blocks": [sys.getallocatedblocks()],
        "bytes": [mallinfo().fields[7]],
    }


in_use_after(20, 2)
before, after = in_use_after(20, 2), in_use_after(ROUNDS, THREADS)
for name in before:
    print(name, max(abs(new - old) for old, new in zip(before[name], after[name], strict=True)))
print("rounds", ROUNDS)
print("threads", THREADS)
