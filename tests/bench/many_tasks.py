"""many_tasks.py COUNT: batches of short asyncio tasks, each of which needs a lane of its own."""

import asyncio
import sys

BATCH = 100
TURNS = 4


async def step() -> None:
    for _ in range(TURNS):
        await asyncio.sleep(0)


async def main(count: int) -> None:
    for _ in range(count // BATCH):
        await asyncio.gather(*(step() for _ in range(BATCH)))


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
