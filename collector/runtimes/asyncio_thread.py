"""Runs inside a traced Python, and writes what its tasks do as marks for asyncio.c.

It is in no sys.modules, keeps nothing open and starts no thread.
"""

from __future__ import annotations

import asyncio
import os
import sys
from _thread import _local, get_ident, get_native_id
from asyncio import base_events, events, tasks
from collections.abc import Callable
from functools import partial
from os import write
from struct import Struct
from time import monotonic_ns
from types import (
    AsyncGeneratorType,
    CodeType,
    CoroutineType,
    GeneratorType,
    SimpleNamespace,
)
from types import MethodType as Method
from typing import Any
from weakref import ref

# As in bpf/runtime_records.h.
DESCRIPTOR, MAGIC, HEADER_SIZE, CAPACITY = 0x77687900 + 3, 0x746961776879, 72, 16384
# As in asyncio_marks.h.
HELLO, TEXT, FRAME, SPAWN, ADOPT, NAME, RUN, SUSPEND, WAKE, END, JOIN, COLLECT, HOLD = range(13)
FUTURE, YIELD, SLEEP, CHILD, DRAIN, CONNECT, LOCK, SEMAPHORE, GET, PUT, EVENT, CONDITION = range(12)
BY_THREAD, BY_TIMER, BY_IO, CANCELLED = 0, 1, 2, 4
MARK_SIZE, TEXT_SIZE = 32, 30
FULL = CAPACITY - 8 * MARK_SIZE  # a signal handler may add a few before the flush
pack_layout = Struct("=QqQQQQ").pack_into
pack_mark = Struct("=BBxxIQQQ").pack_into
pack_run, pack_wake = Struct("=B7xQQ8x").pack_into, Struct("=B7xQQQ").pack_into
pack_text = Struct(f"=BB{TEXT_SIZE}s").pack_into

# Where a thread's state has its frames, then the rest of a struct frame_layout.
FRAME_LAYOUTS = {
    11: (56, 8, 32, 48, 56, 136),
    12: (56, 0, 0, 8, 56, 136),
    13: (72, -1, 0, 8, 56, 136),
    14: (72, -1, 0, 8, 56, 136),
}
MAX_STACKS, MAX_TEXT = 50_000, 600
STANDARD_LIBRARY = os.path.dirname(os.path.dirname(asyncio.__file__)) + "/"
WAIT_KINDS = {
    "sleep": SLEEP,
    "_wait": CHILD,
    "TaskGroup.__aexit__": CHILD,
    "TaskGroup._aexit": CHILD,
    "BaseSubprocessTransport._wait": CHILD,
    "FlowControlMixin._drain_helper": DRAIN,
    "BaseSelectorEventLoop.sock_sendall": DRAIN,
    "BaseSelectorEventLoop.sock_connect": CONNECT,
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
Future = asyncio.Future
no_loop: Any = SimpleNamespace(get_debug=bool)
FutureIterator: type = type(iter(Future(loop=no_loop)))
TASKS = (tasks.Task, private._PyTask)
JOINABLE = (*TASKS, GatheringFuture)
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


class Thread:
    """One thread's marks, and what it is running."""

    __slots__ = (
        "at",
        "buffer",
        "eager",
        "header",
        "idle_since",
        "origin",
        "owner",
        "skew",
        "stacks",
        "task",
        "tid",
    )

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
        self.at, self.skew = HEADER_SIZE, -HEADER_SIZE  # their sum is all that was ever written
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
        self.header[2] = total = self.header[1]
        self.at, self.skew = HEADER_SIZE, total - HEADER_SIZE

    def mark(self, kind: int, how: int, number: int, ts: int, key: int, value: int) -> None:
        pack_mark(self.buffer, self.at, kind, how, number, ts, key, value)
        self.at = at = self.at + MARK_SIZE
        self.header[1] = at + self.skew
        if at > FULL:
            self.flush()

    def text(self, text: str) -> None:
        """For the next mark."""
        data = text.encode(errors="replace")[:MAX_TEXT]
        for start in range(0, len(data), TEXT_SIZE):
            pack_text(self.buffer, self.at, TEXT, start == 0, data[start : start + TEXT_SIZE])
            self.at += MARK_SIZE
            self.header[1] = self.at + self.skew
            if self.at > FULL:
                self.flush()

    def define(self, caller: int, code: CodeType, offset: int) -> tuple[int, int, CodeType]:
        """A new stack's number, and the kind of wait that ends there."""
        file, name = code.co_filename, code.co_qualname
        line = next((n for start, end, n in code.co_lines() if start <= offset < end), None)
        standard = file.startswith((STANDARD_LIBRARY, "<frozen "))
        library = standard or "/site-packages/" in file or "/dist-packages/" in file
        in_asyncio = file.startswith(STANDARD_LIBRARY + "asyncio/")
        if not caller and len(self.stacks) > MAX_STACKS:
            self.stacks.clear()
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
        stack = kind = 0
        link, frame = task._coro, None
        while (link_type := type(link)) is not FutureIterator and link is not None:
            if link_type is CoroutineType:
                inner, link = link.cr_frame, link.cr_await
            else:
                inner, link = look_inside(link)
            if inner is not None:
                frame = inner
                place = stack, id(inner.f_code), inner.f_lasti
                stack, kind, _ = stacks.get(place) or self.define(stack, inner.f_code, place[2])
        waiter, resource = task._fut_waiter, 0
        if waiter is None:
            kind = YIELD
        elif kind >= LOCK and frame:
            resource = id(frame.f_locals["self"])
        elif kind == CONNECT and frame:
            address = frame.f_locals["address"]
            self.text(":".join(map(str, address[:2])) if type(address) is tuple else str(address))
        elif type(waiter) is not Future and isinstance(waiter, JOINABLE):
            kind = CHILD
        # The three marks of every hand-off are written without a call of mark().
        pack_mark(self.buffer, self.at, SUSPEND, kind, stack, ts, id(task), resource)
        self.at = at = self.at + MARK_SIZE
        self.header[1] = at + self.skew
        if at > FULL:
            self.flush()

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
        """A step of another task has been put in the loop's queue."""
        if not arguments and task is current_task_or_none():
            self.eager.setdefault(task, monotonic_ns())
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
            earlier = value if how == BY_IO and value else ts - 1000
            self.adopt(task, began or earlier, bool(began))
        if type(future) is GatheringFuture:
            for child in future._children:
                if isinstance(child, TASKS):
                    self.mark(COLLECT, 0, 0, 0, key, id(child))
        elif future.cancelled() and not isinstance(future, JOINABLE):
            how |= CANCELLED
        self.mark(WAKE, how, 0, ts, key, value)

    def ended(self, task: Task) -> None:
        self.name(task)
        announced.pop(id(task), None)
        self.mark(END, 0, 0, self.idle_since, id(task), 0)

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
        and callback.__qualname__.endswith("run_until_complete.<locals>.done_cb")
    )


def current_task_or_none() -> Task:
    loop = running_loop()
    return None if loop is None else current_task(loop)
