"""Runs inside a traced Python, and puts hooks into asyncio, uvloop and thread pools.

The extension in asyncio_native/ does the observing. Neither is in sys.modules, keeps anything open
or starts a thread.
"""

import _imp
import asyncio
import concurrent.futures
import os
import sys
import types
from asyncio import Lock, base_events, events, tasks
from collections.abc import Callable
from functools import partial, update_wrapper
from importlib.machinery import ModuleSpec
from struct import pack
from typing import Any

# As in bpf/runtime_records.h and asyncio_marks.h.
DESCRIPTOR, MAGIC, MARK_SIZE, MARK_UNOBSERVED = 0x77687900 + 3, 0x746961776879, 32, 13

# Where a thread's state has its frames, then the rest of a struct frame_layout.
FRAME_LAYOUTS = {
    11: (56, 8, 32, 48, 56, 136),
    12: (56, 0, 0, 8, 56, 136),
    13: (72, -1, 0, 8, 56, 136),
    14: (72, -1, 0, 8, 56, 136),
}
NO_FRAMES = (0,) * 6
HAS_EAGER_TASKS = sys.version_info >= (3, 12)

native: Any = None


def known_objects() -> object:
    """As in observer.h. Its functions are all native, so that a hook runs no bytecode."""
    private: Any = tasks
    no_loop: Any = types.SimpleNamespace(get_debug=bool)
    return types.SimpleNamespace(
        async_generator=types.AsyncGeneratorType,
        code=types.CodeType,
        coroutine=types.CoroutineType,
        current_task=tasks.current_task if HAS_EAGER_TASKS else private._current_tasks.get,
        future=asyncio.Future,
        future_iterator=type(iter(asyncio.Future(loop=no_loop))),
        gathering_future=private._GatheringFuture,
        generator=types.GeneratorType,
        group_callback=vars(asyncio.TaskGroup)["_on_task_done"],
        method=types.MethodType,
        python_step=private._PyTask._Task__step,
        python_task=private._PyTask,
        python_wakeup=private._PyTask._Task__wakeup,
        root_callback=vars(base_events)["_run_until_complete_cb"],
        running_loop=events._get_running_loop,
        standard_library=os.path.dirname(os.path.dirname(asyncio.__file__)) + "/",
        task=tasks.Task,
        task_name=tasks.Task.get_name,
        timer_handle=events.TimerHandle,
    )


def load(library: str) -> Any:
    module = _imp.create_dynamic(ModuleSpec("whywait", None, origin=library))
    _imp.exec_dynamic(module)
    layout = NO_FRAMES if sys.abiflags else FRAME_LAYOUTS[sys.version_info.minor]
    module.start(known_objects(), layout)
    return module


def report_unobserved() -> None:
    buffer = bytearray(pack("=QQ56xB31x", MAGIC, MARK_SIZE, MARK_UNOBSERVED))
    try:
        os.write(DESCRIPTOR, buffer)
    except OSError:
        buffer[0] = 0  # it is no longer to be read


def hook(owner: type, *names: str) -> None:
    for name in names:
        setattr(owner, name, native.hook(name, getattr(owner, name)))


def replace(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    setattr(owner, name, update_wrapper(wrapper, getattr(owner, name)))


def watch_standard_loop() -> None:
    hook(base_events.BaseEventLoop, "_call_soon")
    hook(events.Handle, "_run")
    if thread_safe_handle := getattr(events, "_ThreadSafeHandle", None):
        hook(thread_safe_handle, "__init__")
    if HAS_EAGER_TASKS:
        hook(base_events.BaseEventLoop, "create_future")


def watch_uvloop(loop_class: Any) -> None:
    hook(loop_class, "call_soon", "call_soon_threadsafe", "call_later")
    if HAS_EAGER_TASKS:
        hook(loop_class, "create_future")


def job_name(item: Any) -> str:
    function = item.fn if hasattr(item, "fn") else item.task[0]
    while type(function) is partial:
        # to_thread submits partial(context.run, function).
        in_context = getattr(function.func, "__qualname__", "") == "Context.run"
        function = function.args[0] if in_context else function.func
    return str(getattr(function, "__qualname__", type(function).__name__))


def watch_thread_pool(work_item: Any) -> None:
    """A job that a loop submits is a task: ready while it queues, then run by a worker."""
    initialise, run_job = work_item.__init__, work_item.run
    running_loop = events._get_running_loop

    def __init__(self: Any, *arguments: Any, **named: Any) -> None:
        initialise(self, *arguments, **named)
        if running_loop() is None:
            return
        try:
            native.submit_job(self, job_name(self))
        except Exception:
            return

    def run(self: Any, *arguments: Any) -> None:
        key = native.begin_job(self)
        try:
            run_job(self, *arguments)
        finally:
            self = None  # the job's traceback refers to this frame
            if key:
                native.end_job(key)

    replace(work_item, "__init__", __init__)
    replace(work_item, "run", run)


def watch_locks() -> None:
    """A wrapper around `acquire` would show in await stacks, so the lock's flag is watched."""

    def __setattr__(self: Any, name: str, value: object) -> None:
        try:
            if name == "_locked" and value != vars(self).get(name, False):
                native.hold(self, value)
        except Exception:
            pass
        super(Lock, self).__setattr__(name, value)

    replace(Lock, "__setattr__", __setattr__)


def on_subclass(base: Any, module: str, name: str, watch: Callable[[Any], None]) -> None:
    """Learns of a class that may be imported later, without importing it."""

    def __init_subclass__(subclass: Any, /, **named: Any) -> None:
        super(base, subclass).__init_subclass__(**named)
        if (subclass.__module__, subclass.__name__) == (module, name):
            try:
                watch(subclass)
            except Exception:
                return

    if known := getattr(sys.modules.get(module), name, None):
        watch(known)
    else:
        base.__init_subclass__ = classmethod(__init_subclass__)


def install(library: str) -> None:
    global native
    try:
        native = load(library)
    except Exception:
        report_unobserved()
        return
    pool = "concurrent.futures.thread"
    watch_standard_loop()
    watch_locks()
    on_subclass(events.AbstractEventLoop, "uvloop", "Loop", watch_uvloop)
    on_subclass(
        concurrent.futures.Executor,
        pool,
        "ThreadPoolExecutor",
        lambda _: watch_thread_pool(sys.modules[pool]._WorkItem),
    )
    os.register_at_fork(after_in_child=native.after_fork)
