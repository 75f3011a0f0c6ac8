"""Threads that share the GIL, then two tasks that deadlock until a timeout."""

import asyncio
import contextlib
import threading
import time


def compute() -> None:
    end = time.thread_time() + 0.03
    while time.thread_time() < end:
        sum(range(1000))


async def take_both(first: asyncio.Lock, second: asyncio.Lock) -> None:
    async with first:
        await asyncio.sleep(0)
        async with second:
            pass


async def main() -> None:
    a, b = asyncio.Lock(), asyncio.Lock()
    forward = asyncio.create_task(take_both(a, b), name="forward")
    backward = asyncio.create_task(take_both(b, a), name="backward")
    await asyncio.sleep(0)
    await asyncio.sleep(0)
    with contextlib.suppress(asyncio.TimeoutError):
        await asyncio.wait_for(asyncio.gather(forward, backward), 0.1)


threads = [threading.Thread(target=compute) for _ in range(2)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
asyncio.run(main())
