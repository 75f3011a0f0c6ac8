"""introspect.py asyncio|uvloop: prints what a program might rely on, pausing halfway for a line."""

import os
import sys

print(sys.path, sorted(sys.modules), getattr(sys.modules.get("sitecustomize"), "__file__", None))

import asyncio  # noqa: E402
import gc  # noqa: E402
import threading  # noqa: E402
import traceback  # noqa: E402
import weakref  # noqa: E402

run = __import__(sys.argv[1]).run


def fail():
    raise ValueError("on purpose")


def report(loop, context):
    print(context["message"].split(" at 0x")[0])
    traceback.print_exception(context["exception"], file=sys.stdout)
    print([frame.name for frame in context.get("source_traceback", ())][-1:])


async def failures():
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(report)
    loop.slow_callback_duration = 1000
    loop.call_soon(fail)
    await asyncio.sleep(0)
    try:
        await asyncio.to_thread(fail)
    except ValueError:
        traceback.print_exc(file=sys.stdout)


async def busy():
    for _ in range(2000):
        await asyncio.sleep(0)


async def lifetimes():
    task = asyncio.create_task(busy())
    await task
    await asyncio.sleep(0)
    reference = weakref.ref(task)
    del task
    print("freed:", reference() is None)


async def fork():
    sys.stdout.flush()
    if not os.fork():
        run(busy())
        os._exit(5)
    print("child:", os.waitstatus_to_exitcode(os.wait()[1]))


async def leave():
    await busy()
    try:
        sys.exit(3)
    finally:
        print(len(os.listdir("/proc/self/fd")), threading.active_count())


gc.disable()
run(failures())
run(failures(), debug=True)
run(lifetimes())
if sys.argv[1] == "asyncio":
    run(fork())
print("halfway", flush=True)
sys.stdin.readline()
threads = [threading.Thread(target=run, args=[busy()]) for _ in range(3)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
try:
    run(leave())
except SystemExit:
    traceback.print_exc(file=sys.stdout)
    raise
