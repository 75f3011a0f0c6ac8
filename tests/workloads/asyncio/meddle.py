"""meddle.py asyncio|uvloop: does what libraries do to a loop, and prints what it sees."""

import asyncio
import copy
import gc
import inspect
import pickle
import signal
import socket
import sys
import threading
import time
import traceback
import weakref
from unittest import mock

module = __import__(sys.argv[1])


async def look_at_methods():
    loop = asyncio.get_running_loop()
    for method in (asyncio.Handle._run, asyncio.BaseEventLoop._call_soon, type(loop).call_later):
        print(method.__qualname__, method.__module__, method.__doc__, inspect.signature(method))
        print(inspect.isfunction(method), copy.deepcopy(method) is method)
    print(inspect.getsource(asyncio.Handle._run), asyncio.Handle._run.__code__.co_name)
    print(pickle.loads(pickle.dumps(asyncio.Handle._run)) is asyncio.Handle._run)
    handle = asyncio.Handle(print, ["weakly"], loop)
    weakref.WeakMethod(handle._run)()()
    print([frame.name for frame in traceback.extract_stack()])
    handle = loop.call_soon(print, *range(300))
    print(repr(handle).split(" at 0x")[0])
    for arguments in ([], [None], ["soon", print]):
        try:
            loop.call_later(*arguments)
        except TypeError:
            traceback.print_exc(file=sys.stdout)
    await asyncio.sleep(0)


async def patch_handles():
    original, seen = asyncio.Handle._run, []

    def counting(handle):
        seen.append(None)
        return original(self=handle) if len(seen) % 2 else original(handle)

    with mock.patch.object(asyncio.Handle, "_run", autospec=True, side_effect=counting):
        await asyncio.gather(asyncio.sleep(0), asyncio.sleep(0))
    print("handles:", len(seen))


async def nest_loops():
    loop = asyncio.get_running_loop()
    done = loop.create_future()

    def inner():
        asyncio._set_running_loop(None)
        done.set_result(module.run(asyncio.sleep(0, "nested")))
        asyncio._set_running_loop(loop)

    loop.call_soon(inner)
    print(await done)


async def use_odd_tasks():
    class Secretive(asyncio.Task):
        @property
        def _coro(self):
            raise RuntimeError

    async def odd():
        await asyncio.sleep(0.001)
        return "odd"

    odd.__qualname__ = "\udc80" * 1000
    print(await Secretive(odd()), await asyncio.create_task(odd(), name="\0\udc80" * 1000))


async def connect_to_an_odd_address():
    class Port(int):
        def __str__(self):
            print("str() was called, and would also have run a signal's handler")
            return "port"

    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as client:
        client.setblocking(False)
        host, port = server.getsockname()
        loop = asyncio.get_running_loop()
        # Resolving it would make the port a plain int again.
        resolved = mock.AsyncMock(return_value=[(0, 0, 0, "", (host, Port(port)))])
        with mock.patch.object(asyncio.BaseEventLoop, "_ensure_resolved", resolved):
            await loop.sock_connect(client, (host, port))


async def schedule_from_finalisers_and_signals():
    loop = asyncio.get_running_loop()
    futures = [loop.create_future() for _ in range(300)]

    class Garbage:
        def __init__(self, future):
            self.cycle, self.future = self, future

        def __del__(self):
            loop.call_soon_threadsafe(self.future.set_result, 1)

    async def wait_for(future):
        Garbage(future)
        return await future

    def on_alarm(*_):
        if not everything.done():
            loop.call_soon_threadsafe(int)
            signal.setitimer(signal.ITIMER_REAL, 0.0005)

    thresholds = gc.get_threshold()
    gc.set_threshold(1)
    everything = asyncio.gather(*map(wait_for, futures))
    signal.signal(signal.SIGALRM, on_alarm)
    on_alarm()
    await asyncio.sleep(0.02)
    gc.set_threshold(*thresholds)
    gc.collect()
    print("finalised:", sum(await everything))
    signal.setitimer(signal.ITIMER_REAL, 0)


async def interrupt():
    def press_control_c():
        raise KeyboardInterrupt

    asyncio.get_running_loop().call_soon(press_control_c)
    await asyncio.sleep(60)


def use_subinterpreter():
    interpreters = __import__(
        "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
    )
    program = "import asyncio\nasync def apart(): await asyncio.sleep(0)\nasyncio.run(apart())"
    interpreter = interpreters.create()
    print("apart:", interpreters.run_string(interpreter, program))
    interpreters.destroy(interpreter)


async def spin(has_begun):
    while True:
        await asyncio.sleep(0)
        has_begun.set()
        time.sleep(0.001)


class LastWords:
    def __init__(self):
        self.loop = asyncio.new_event_loop()

    def __del__(self):
        self.loop.call_soon(print, "at shutdown")
        self.loop.call_soon(self.loop.stop)
        self.loop.run_forever()
        self.loop.close()


for scene in (
    look_at_methods,
    patch_handles,
    nest_loops,
    use_odd_tasks,
    connect_to_an_odd_address,
    schedule_from_finalisers_and_signals,
):
    module.run(scene())
try:
    module.run(interrupt())
except KeyboardInterrupt:
    traceback.print_exc(file=sys.stdout)
use_subinterpreter()
asyncio.last_words = LastWords()
has_begun = threading.Event()
threading.Thread(target=asyncio.run, args=[spin(has_begun)], daemon=True).start()
has_begun.wait()
