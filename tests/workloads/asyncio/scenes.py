"""Scenes whose critical path is known: scenes.py asyncio|uvloop SCENE...

Each is the root task of a run of its own, so its name is a subject.
"""

import asyncio
import os
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

SCALE = 8 if os.environ.get("WHYWAIT_IN_GUEST") == "1" else 2
MS = SCALE / 1000
DELAYS = {"profile": 8, "cart": 12, "pricing": 41, "stock": 15, "promos": 9, "payment": 29}


def spawn(coroutine, name):
    return asyncio.create_task(coroutine, name=name)


async def answer(reader, writer):
    service = (await reader.readline()).decode().strip()
    asyncio.current_task().set_name(f"{service}-svc")
    await query_database(DELAYS.get(service, 5))
    writer.write(b"done\n")
    writer.close()


async def query_database(milliseconds):
    await asyncio.sleep(milliseconds * MS)


async def serve(listener, stop):
    async with await asyncio.start_server(answer, sock=listener):
        await asyncio.get_running_loop().sock_recv(stop, 1)


async def call(service, connection):
    reader, writer = connection
    writer.write(f"{service}\n".encode())
    await reader.readline()  # the reply
    writer.close()


async def fan_out():
    connections = {name: await asyncio.open_connection(*ADDRESS) for name in DELAYS}
    await asyncio.sleep(20 * MS)
    print("fan_out.start", time.monotonic_ns())
    parallel = [name for name in DELAYS if name != "payment"]
    await asyncio.gather(*(spawn(call(name, connections[name]), name) for name in parallel))
    await spawn(call("payment", connections["payment"]), "payment")


async def hold(lock):
    async with lock:
        await query_database(40)


async def held_lock():
    lock = asyncio.Lock()
    holder = spawn(hold(lock), "holder")
    await asyncio.sleep(0)
    async with lock:
        await holder


async def open_gates(semaphore, event, condition):
    async with semaphore:
        await query_database(10)
    await query_database(10)
    event.set()
    await query_database(10)
    async with condition:
        condition.notify()


async def gates():
    semaphore, event, condition = asyncio.Semaphore(), asyncio.Event(), asyncio.Condition()
    spawn(open_gates(semaphore, event, condition), "gatekeeper")
    await asyncio.sleep(0)
    async with semaphore:
        await event.wait()
    async with condition:
        await condition.wait()


async def naps():
    await asyncio.gather(*(asyncio.sleep(delay * MS) for delay in (8, 12, 70, 15, 9)))


async def read_late(peer):
    await query_database(40)
    while await asyncio.get_running_loop().sock_recv(peer, 1 << 20):
        pass


async def upload():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        _, writer = await asyncio.open_connection(*listener.getsockname())
        peer, _ = listener.accept()
    with peer:
        peer.setblocking(False)
        reader = spawn(read_late(peer), "late-reader")
        writer.write(bytes(16 << 20))
        await writer.drain()
        writer.close()
        await reader


def crunch_numbers():
    until = time.thread_time() + 40 * MS
    while time.thread_time() < until:
        sum(range(2000))


def read_settings():
    time.sleep(40 * MS)


async def block_loop():
    read_settings()
    crunch_numbers()


async def overdue_timer():
    blocker = spawn(block_loop(), "blocker")
    await asyncio.sleep(5 * MS)
    await blocker


async def hog():
    time.sleep(120 * MS)


async def late_reply():
    reader, writer = await asyncio.open_connection(*ADDRESS)
    writer.write(b"audit\n")
    blocker = spawn(hog(), "hog")
    await reader.readline()
    writer.close()
    await blocker


async def group():
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(query_database(5), name="quick")
        tasks.create_task(query_database(40), name="slow")


async def produce(queue):
    await query_database(30)
    for item in range(2):
        await queue.put(item)
    await query_database(30)
    await queue.get()


async def queues():
    queue = asyncio.Queue(1)
    producer = spawn(produce(queue), "producer")
    await queue.get()
    await asyncio.sleep(0)
    await queue.put(None)
    await producer


def first_job():
    time.sleep(40 * MS)


def second_job():
    time.sleep(20 * MS)


async def executor():
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(1))
    first = loop.run_in_executor(None, first_job)
    await asyncio.to_thread(second_job)
    await first


async def cancel_later(task):
    await query_database(30)
    task.cancel()


async def cancellation():
    lock = asyncio.Lock()
    await lock.acquire()
    try:
        async with asyncio.timeout(30 * MS):
            await lock.acquire()
    except TimeoutError:
        canceller = spawn(cancel_later(asyncio.current_task()), "canceller")
    try:
        await lock.acquire()
    except asyncio.CancelledError:
        await canceller


async def subprocess():
    child = await asyncio.create_subprocess_exec("sleep", str(60 * MS))
    await child.wait()


async def eager():
    options = {"eager_start": True} if sys.version_info >= (3, 12) else {}
    await asyncio.Task(query_database(30), loop=asyncio.get_running_loop(), name="early", **options)


def spin_until(done):
    while not done:
        sum(range(2000))


async def nap():
    for _ in range(10):
        await asyncio.sleep(MS)


async def gil():
    done = []
    spinner = asyncio.create_task(asyncio.to_thread(spin_until, done))
    await asyncio.create_task(nap())
    done.append(True)
    await spinner


if __name__ == "__main__":
    run = __import__(sys.argv[1]).run
    listener = socket.create_server(("127.0.0.1", 0))
    ADDRESS = listener.getsockname()
    stop, keep_serving = socket.socketpair()
    if not os.fork():
        keep_serving.close()
        stop.setblocking(False)
        run(serve(listener, stop))
        sys.exit()
    for scene in sys.argv[2:]:
        run(globals()[scene]())
    keep_serving.close()
    os.wait()
