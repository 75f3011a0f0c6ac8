"""As tunable.c, with tasks: tunable.py SCENE [PART PERCENT]."""

import asyncio
import sys
import time


def tuned(part, amount):
    return amount * int(sys.argv[3]) / 100 if sys.argv[2:3] == [part] else amount


async def call(name, ms):
    await asyncio.sleep(tuned(name, ms / 1000))


async def heartbeat():
    while True:
        await asyncio.sleep(0.02)


async def fan_out():
    beat = asyncio.create_task(heartbeat())
    delays = {"profile": 40, "cart": 80, "pricing": 480, "stock": 240, "promos": 60}
    await asyncio.gather(*(asyncio.create_task(call(*c), name=c[0]) for c in delays.items()))
    await call("payment", 80)
    beat.cancel()


async def query(number):
    await asyncio.sleep(tuned("query", 0.03 + number * 7 % 13 / 1000))


def parse():
    time.sleep(tuned("parse", 0.005))


async def pool():
    slots = asyncio.Semaphore(4)

    async def fetch(number):
        async with slots:
            await query(number)
        parse()

    await asyncio.gather(*(fetch(number) for number in range(60)))


async def faults():
    async def toucher():
        for _ in range(4):
            len(b"x" * 40_000_000)
            await asyncio.sleep(0.005)

    await asyncio.gather(
        asyncio.create_task(toucher(), name="toucher"),
        asyncio.create_task(call("idler", 50), name="idler"),
    )


asyncio.run(globals()[sys.argv[1]]())
