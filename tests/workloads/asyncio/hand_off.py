"""hand_off.py asyncio|uvloop: prints the CPU time of one task waking another, in nanoseconds."""

import asyncio
import sys
import time

ROUNDS = 5000


async def echo(inbox):
    while True:
        inbox[0] = asyncio.get_running_loop().create_future()
        (await inbox[0]).set_result(None)


async def measure():
    inbox = [None]
    partner = asyncio.create_task(echo(inbox))
    await asyncio.sleep(0)
    start = time.thread_time_ns()
    for _ in range(ROUNDS):
        reply = asyncio.get_running_loop().create_future()
        inbox[0].set_result(reply)
        await reply
    partner.cancel()
    return (time.thread_time_ns() - start) // (2 * ROUNDS)


print("hand_off_ns", min(__import__(sys.argv[1]).run(measure()) for _ in range(7)))
