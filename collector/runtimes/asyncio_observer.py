"""Runs inside a traced Python, and writes what asyncio does as marks for asyncio.c.

It is in no sys.modules, opens nothing and starts no thread. Each hook lets its own errors go, and
removes its frame from the traceback of the program's.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import os
import sys
from _thread import _local, get_ident, get_native_id
from asyncio import base_events, events, tasks
from collections.abc import Callable
from functools import partial, update_wrapper
from os import write
from struct import Struct
from time import monotonic_ns
from types import AsyncGeneratorType, BuiltinMethodType, CodeType, CoroutineType, GeneratorType
from types import MethodType as Method
from typing import Any
from weakref import ref

# As in bpf/runtime_records.h.
DESCRIPTOR, MAGIC, HEADER_SIZE, CAPACITY = 0x77687900 + 3, 0x746961776879, 72, 16384
# As in asyncio_marks.h.
HELLO, TEXT, FRAME, SPAWN, ADOPT, NAME, RUN, SUSPEND, WAKE, END, JOIN, COLLECT = range(12)
FUTURE, YIELD, SLEEP, CHILD, LOCK, SEMAPHORE, GET, PUT, EVENT, CONDITION = range(10)
BY_THREAD, BY_TIMER, BY_IO, CANCELLED = 0, 1, 2, 4
MARK_SIZE, TEXT_SIZE = 32, 30
pack_layout = Struct("=QqQQQQ").pack_into
pack_mark = Struct("=BBxxIQQQ").pack_into
pack_text = Struct(f"=BB{TEXT_SIZE}s").pack_into

# Where a thread's state has its frames, then the rest of a struct frame_layout.
FRAME_LAYOUTS = {
    11: (56, 8, 32, 48, 56, 136),
    12: (56, 0, 0, 8, 56, 136),
    13: (72, -1, 0, 8, 56, 136),
    14: (72, -1, 0, 8, 56, 136),
}
MAX_DEPTH, MAX_STACKS, MAX_TEXT = 64, 50_000, 600
STANDARD_LIBRARY = os.path.dirname(os.path.dirname(asyncio.__file__)) + "/"
WAIT_KINDS = {
    "sleep": SLEEP,
    "_wait": CHILD,
    "TaskGroup.__aexit__": CHILD,
    "TaskGroup._aexit": CHILD,
    "BaseSubprocessTransport._wait": CHILD,
    "Lock.acquire": LOCK,
    "Semaphore.acquire": SEMAPHORE,
    "Queue.get": GET,
    "Queue.put": PUT,
    "Event.wait": EVENT,
    "Condition.wait": CONDITION,
}
OPAQUE_AWAITABLES = ("coroutine_wrapper", "async_generator_asend", "async_generator_athrow")

Origin = tuple[int, int, int]  # BY_*, when, and the thread, due time or earliest start
Task = Any  # its private attributes are needed
Callback = Callable[..., Any]

private: Any = tasks
running_loop = events._get_running_loop
current_task = tasks.current_task
GatheringFuture = private._GatheringFuture
TASKS = (tasks.Task, private._PyTask)
JOINABLE = (*TASKS, GatheringFuture)
PYTHON_TASK_METHODS = (private._PyTask._Task__step, private._PyTask._Task__wakeup)
GROUP_CALLBACK = vars(asyncio.TaskGroup)["_on_task_done"]
ROOT_CALLBACK = vars(base_events)["_run_until_complete_cb"]


def thread_state_getter() -> Callable[[], int] | None:
    """PyThreadState_Get, without the cost of importing all of ctypes."""
    if sys.abiflags or sys.maxsize < 2**32:
        return None
    try:
        core: Any = __import__("_ctypes")
        pointer = type("pointer", (core._SimpleCData,), {"_type_": "P"})
        flags = core.FUNCFLAG_CDECL | core.FUNCFLAG_PYTHONAPI
        function = type("function", (core.CFuncPtr,), {"_flags_": flags, "_restype_": pointer})
        getter: Callable[[], int] = function(core.dlsym(core.dlopen(None), "PyThreadState_Get"))
    except Exception:
        return None
    return getter


thread_state = thread_state_getter()
local = _local()
announced: dict[int, object] = {}  # the ids of live tasks that the recorder knows
origins: dict[int, tuple[Origin, object]] = {}  # by the id of a scheduled handle


class Thread:
    """One thread's marks, and what it is running."""

    def __init__(self) -> None:
        self.buffer = bytearray(HEADER_SIZE + CAPACITY)
        self.header = memoryview(self.buffer).cast("Q")
        self.owner = get_ident()
        if thread_state:
            root, *layout = FRAME_LAYOUTS[sys.version_info.minor]
            pack_layout(self.buffer, 24, thread_state() + root, *layout)
        self.begin()

    def begin(self) -> None:
        self.task: Task = None
        self.origin: Origin | None = None  # of the callback that is running, unless it is a task
        self.idle_since = 0
        self.eager: dict[Task, int] = {}  # started inside this callback, and when that was seen
        self.stacks: dict[tuple[int, int, int], tuple[int, int, CodeType]] = {}
        self.tid = get_native_id()
        self.at = HEADER_SIZE
        self.header[0], self.header[1], self.header[2] = MAGIC, 0, 0
        self.signal(0)
        self.text(STANDARD_LIBRARY)
        self.mark(HELLO, sys.version_info.minor, 0, 0, self.tid, id(CodeType))
        self.flush()

    def __del__(self, get_ident: Callable[[], int] = get_ident) -> None:
        if self.owner == get_ident():
            self.signal(1)
        self.header[0] = 0

    # Globals may be gone at shutdown, hence the defaults.
    def signal(self, length: int, write: Callback = write, descriptor: int = DESCRIPTOR) -> None:
        try:
            write(descriptor, self.header[:length])
        except OSError:
            return

    def flush(self) -> None:
        self.signal(1)
        self.header[2] = self.header[1]
        self.at = HEADER_SIZE

    def mark(self, kind: int, how: int, number: int, ts: int, key: int, value: int) -> None:
        if self.at > CAPACITY - MARK_SIZE:
            self.flush()
        pack_mark(self.buffer, self.at, kind, how, number, ts, key, value)
        self.at += MARK_SIZE
        self.header[1] += MARK_SIZE

    def text(self, text: str) -> None:
        """For the next mark."""
        data = text.encode(errors="replace")[:MAX_TEXT]
        for start in range(0, len(data), TEXT_SIZE):
            if self.at > CAPACITY - MARK_SIZE:
                self.flush()
            pack_text(self.buffer, self.at, TEXT, start == 0, data[start : start + TEXT_SIZE])
            self.at += MARK_SIZE
            self.header[1] += MARK_SIZE

    def define(self, caller: int, code: CodeType, offset: int) -> tuple[int, int, CodeType]:
        """A new stack's number, and the kind of wait that ends there."""
        file, name = code.co_filename, code.co_qualname
        line = next((n for start, end, n in code.co_lines() if start <= offset < end), None)
        standard = file.startswith((STANDARD_LIBRARY, "<frozen "))
        library = standard or "/site-packages/" in file or "/dist-packages/" in file
        in_asyncio = file.startswith(STANDARD_LIBRARY + "asyncio/")
        number = len(self.stacks) + 1
        self.text(f"{name}\n{file}")
        self.mark(FRAME, library, number, 0, caller, line or 0)
        # The code object is kept so that its id stays its own.
        known = number, WAIT_KINDS.get(name, FUTURE) if in_asyncio else FUTURE, code
        self.stacks[caller, id(code), offset] = known
        return known

    def announce(self, task: Task, kind: int, ts: int) -> None:
        key = id(task)
        announced[key] = ref(task, partial(announced.pop, key))
        self.text(coroutine_name(task.get_coro()))
        self.mark(kind, 0, 0, ts, key, 0)

    def name(self, task: Task) -> None:
        name = task.get_name()
        if not (name.startswith("Task-") and name[5:].isdigit()):
            self.text(name)
            self.mark(NAME, 0, 0, 0, id(task), 0)

    def suspend(self, task: Task, ts: int) -> None:
        stacks = self.stacks
        if len(stacks) > MAX_STACKS:
            stacks.clear()
        stack = kind = depth = 0
        link, frame = task._coro, None
        while link is not None and depth < MAX_DEPTH:
            depth += 1
            if type(link) is CoroutineType:
                inner, link = link.cr_frame, link.cr_await
            else:
                inner, link = look_inside(link)
            if inner is not None:
                frame, code = inner, inner.f_code
                offset = inner.f_lasti
                stack, kind, _ = stacks.get((stack, id(code), offset)) or self.define(
                    stack, code, offset
                )
        waiter, resource = task._fut_waiter, 0
        if waiter is None:
            kind = YIELD
        elif kind >= LOCK and frame:
            resource = id(frame.f_locals["self"])
        elif isinstance(waiter, JOINABLE):
            kind = CHILD
        self.mark(SUSPEND, kind, stack, ts, id(task), resource)

    def adopt(self, task: Task, ts: int, seen_starting: bool) -> None:
        """An eager task takes its first step inside its creator's, where no hook sees it."""
        self.announce(task, SPAWN if seen_starting else ADOPT, ts)
        self.name(task)
        self.mark(RUN, 0, 0, ts + 1, id(task), 0)
        self.suspend(task, ts + 2)

    def adopt_eager_tasks(self) -> None:
        eager, self.eager = self.eager, {}
        for task, ts in eager.items():
            if not task.done() and id(task) not in announced:
                self.adopt(task, ts, True)

    def cause(self) -> Origin:
        """What is behind whatever this thread does now."""
        origin = self.origin
        if origin is not None and origin[1]:
            return origin
        if origin is None and (self.task is not None or running_loop() is None):
            return BY_THREAD, monotonic_ns(), self.tid
        return BY_IO, monotonic_ns(), self.idle_since

    def scheduled(self, task: Task, arguments: tuple[Any, ...]) -> None:
        """A step of the task has been put in the loop's queue."""
        if task is self.task:
            return
        if not arguments:
            self.announce(task, SPAWN, monotonic_ns())
            if running_loop() is None:
                self.flush()  # another thread may be the one to run it
            return
        how, ts, value = self.cause()
        key, future = id(task), arguments[0]
        if key not in announced:
            began = self.eager.pop(task, 0)
            self.adopt(task, began or max(ts - 1000, 0), bool(began))
        if type(future) is GatheringFuture:
            for child in future._children:
                if isinstance(child, TASKS):
                    self.mark(COLLECT, 0, 0, 0, key, id(child))
        elif future.cancelled() and not isinstance(future, JOINABLE):
            how |= CANCELLED
        self.mark(WAKE, how, 0, ts, key, value)

    def stepped(self, task: Task) -> None:
        if self.eager:
            self.adopt_eager_tasks()
        if task.done():
            self.name(task)
            announced.pop(id(task), None)
            self.idle_since = ts = monotonic_ns()
            self.mark(END, 0, 0, ts, id(task), 0)
        else:
            self.idle_since = ts = monotonic_ns()
            self.suspend(task, ts)

    def enter_callback(self, callback: object, arguments: Any, origin: Origin | None) -> None:
        self.idle_since = ts = monotonic_ns()
        self.origin = origin or (BY_IO, 0, 0)
        if type(callback) is Method and callback.__func__ is GROUP_CALLBACK:
            parent = vars(callback.__self__).get("_parent_task")
            self.mark(COLLECT, 0, 0, 0, id(parent), id(arguments[0]))
        elif is_root_callback(callback) and isinstance(arguments[0], TASKS):
            self.mark(JOIN, 0, 0, ts, id(arguments[0]), 0)


def this_thread() -> Thread:
    try:
        thread: Thread = local.thread
    except AttributeError:
        thread = local.thread = Thread()
    return thread


def coroutine_name(coroutine: Any) -> str:
    name: str = getattr(coroutine, "__qualname__", "task")
    if name == "run.<locals>.wrapper" and coroutine.cr_frame.f_globals["__name__"] == "uvloop":
        return coroutine_name(coroutine.cr_frame.f_locals.get("main"))
    return name


def look_inside(link: Any) -> tuple[Any, Any]:
    """The frame of an awaitable that is no plain coroutine, and what that awaits."""
    kind = type(link)
    if kind is GeneratorType:
        return link.gi_frame, link.gi_yieldfrom
    if kind is AsyncGeneratorType:
        return link.ag_frame, link.ag_await
    if kind.__name__ in OPAQUE_AWAITABLES:
        from gc import get_referents

        return None, get_referents(link)[0]
    return None, None


def is_root_callback(callback: Any) -> bool:
    return callback is ROOT_CALLBACK or (
        type(callback).__name__ == "cython_function_or_method"
        and callback.__qualname__.startswith("Loop.run_until_complete.")
    )


def task_of(callback: Any) -> Task:
    """The task that this callback takes a step of, or None."""
    kind = type(callback)
    if kind is BuiltinMethodType:
        is_step = callback.__name__ == "task_wakeup"
    elif kind is Method:
        is_step = callback.__func__ in PYTHON_TASK_METHODS
    else:
        is_step = kind.__name__ == "TaskStepMethWrapper"
    return callback.__self__ if is_step else None


def hide_frame(error: BaseException) -> None:
    """A bare `raise` then leaves no sign of the hook."""
    if traceback := error.__traceback__:
        BaseException.with_traceback(error, traceback.tb_next)


def before(callback: object, arguments: Any, handle: Any, origin: Origin | None) -> Any:
    """Called as a callback begins. Returns what after() needs."""
    try:
        thread = this_thread()
        task = task_of(callback)
        outer = thread, task, thread.task, thread.origin
        thread.task = task
        if task is None:
            thread.enter_callback(callback, arguments, origin or origin_of(handle))
        else:
            thread.origin = None
            if not arguments:
                thread.name(task)  # before 3.13, it is named after it is scheduled
            thread.mark(RUN, 0, 0, monotonic_ns(), id(task), 0)
        return outer
    except Exception:
        return None


def after(outer: Any) -> None:
    try:
        thread, task, thread.task, thread.origin = outer
        if task is not None:
            thread.stepped(task)
            return
        if thread.eager:
            thread.adopt_eager_tasks()
        thread.idle_since = monotonic_ns()
    except Exception:
        return


def origin_of(handle: Any) -> Origin | None:
    if isinstance(handle, events.TimerHandle):
        now, due = monotonic_ns(), handle.when() * 1e9
        return BY_TIMER, now, int(due) if 0 < due < now else now
    return origins.pop(id(handle), (None,))[0]


def on_schedule(callback: object, arguments: tuple[Any, ...], handle: object) -> Origin | None:
    """A plain callback inherits its scheduler's cause, so gather leads to the task that ended."""
    try:
        thread = this_thread()
        task = task_of(callback)
        if task is not None:
            if arguments or current_task_or_none() is not task:
                thread.scheduled(task, arguments)
            elif task is not thread.task:
                thread.eager.setdefault(task, monotonic_ns())
            return None
        origin = thread.cause()
        if handle is not None:
            origins[id(handle)] = origin, ref(handle, partial(origins.pop, id(handle)))
        return origin
    except Exception:
        return None


def current_task_or_none() -> Task:
    loop = running_loop()
    return None if loop is None else current_task(loop)


def replace(owner: type, name: str, hook: Callback) -> None:
    setattr(owner, name, update_wrapper(hook, getattr(owner, name)))


def watch_standard_loop() -> None:
    call_soon = vars(base_events.BaseEventLoop)["_call_soon"]
    run = events.Handle._run

    def _call_soon(self: Any, callback: Callback, args: Any, context: object) -> Any:
        handle = call_soon(self, callback, args, context)
        if handle._source_traceback:
            del handle._source_traceback[-1]
        on_schedule(callback, args, handle)
        return handle

    def _run(self: Any) -> None:
        outer = before(self._callback, self._args, self, None)
        try:
            run(self)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            after(outer)

    replace(base_events.BaseEventLoop, "_call_soon", _call_soon)
    replace(events.Handle, "_run", _run)
    if thread_safe_handle := getattr(events, "_ThreadSafeHandle", None):
        initialise = thread_safe_handle.__init__

        def __init__(self: Any, callback: Callback, args: Any, *rest: Any, **named: Any) -> None:
            initialise(self, callback, args, *rest, **named)
            if self._source_traceback:
                del self._source_traceback[-1]
            on_schedule(callback, args, self)

        replace(thread_safe_handle, "__init__", __init__)


def watch_eager_tasks(loop_class: Any) -> None:
    make_future = loop_class.create_future

    def create_future(self: Any) -> Any:
        thread = getattr(local, "thread", None)
        if thread and (task := current_task_or_none()) is not thread.task and task is not None:
            thread.eager.setdefault(task, monotonic_ns())
        return make_future(self)

    if sys.version_info >= (3, 12):
        replace(loop_class, "create_future", create_future)


class Observed:
    """Stands in for a callback in uvloop, whose handles cannot be hooked."""

    __slots__ = ("__wrapped__", "_due", "_origin")

    def __init__(self, callback: Callback, due: int) -> None:
        self.__wrapped__, self._due = callback, due
        self._origin: Origin | None = None

    def __call__(self, *arguments: Any) -> None:
        origin = (BY_TIMER, monotonic_ns(), self._due) if self._due else self._origin
        outer = before(self.__wrapped__, arguments, None, origin)
        try:
            self.__wrapped__(*arguments)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            after(outer)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


def watch_uvloop(loop_class: Any) -> None:
    def hook(name: str) -> None:
        schedule, place = getattr(loop_class, name), int(name == "call_later")

        def observing(self: Any, /, *given: Any, **named: Any) -> Any:
            if len(given) > place and type(given[place]) is not Observed:
                callback, arguments = given[place], given[place + 1 :]
                observed = Observed(callback, due_after(given[0]) if place else 0)
                if not place and not self.is_closed():
                    observed._origin = on_schedule(callback, arguments, None)
                given = (*given[:place], observed, *arguments)
            try:
                handle = schedule(self, *given, **named)
            except BaseException as error:
                hide_frame(error)
                raise
            if created_at := getattr(handle, "_source_traceback", None):
                del created_at[-1]
            return handle

        replace(loop_class, name, observing)

    for name in ("call_soon", "call_soon_threadsafe", "call_later"):
        hook(name)
    watch_eager_tasks(loop_class)


def due_after(delay: object) -> int:
    seconds = delay if isinstance(delay, int | float) and 0 < delay < 1e9 else 0
    return monotonic_ns() + int(seconds * 1e9)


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

    def __init__(self: Any, *arguments: Any, **named: Any) -> None:
        initialise(self, *arguments, **named)
        if running_loop() is None:
            return
        try:
            thread, key = this_thread(), id(self)
            thread.text(job_name(self))
            thread.mark(SPAWN, 0, 0, monotonic_ns(), key, 0)
            thread.flush()  # ahead of the worker's marks
            announced[key] = ref(self, partial(announced.pop, key))
        except Exception:
            return

    def run(self: Any, *arguments: Any) -> None:
        key = id(self)
        thread = this_thread() if announced.pop(key, None) else None
        if thread:
            thread.mark(RUN, 0, 0, monotonic_ns(), key, 0)
        try:
            run_job(self, *arguments)
        finally:
            self = None  # the job's traceback refers to this frame
            if thread:
                thread.mark(END, 0, 0, monotonic_ns(), key, 0)
                thread.flush()  # before the key is reused

    replace(work_item, "__init__", __init__)
    replace(work_item, "run", run)


def on_subclass(base: Any, module: str, name: str, watch: Callable[[Any], None]) -> None:
    """Learns of a class that may be imported later, without importing it."""

    def __init_subclass__(subclass: Any, **named: Any) -> None:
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


def after_fork() -> None:
    announced.clear()
    if thread := getattr(local, "thread", None):
        thread.begin()


def install() -> None:
    pool = "concurrent.futures.thread"
    watch_standard_loop()
    watch_eager_tasks(base_events.BaseEventLoop)
    on_subclass(events.AbstractEventLoop, "uvloop", "Loop", watch_uvloop)
    on_subclass(
        concurrent.futures.Executor,
        pool,
        "ThreadPoolExecutor",
        lambda _: watch_thread_pool(sys.modules[pool]._WorkItem),
    )
    os.register_at_fork(after_in_child=after_fork)
    this_thread()
