"""The hooks into asyncio, uvloop and thread pools. It is loaded as the end of asyncio_thread.py.

Each hook lets its own errors go, and removes its frame from the traceback of the program's.
"""

import concurrent.futures
import os
import sys
from asyncio import Lock, base_events, events
from collections.abc import Callable
from functools import partial, update_wrapper
from time import monotonic_ns
from types import BuiltinMethodType
from types import MethodType as Method
from typing import TYPE_CHECKING, Any
from weakref import ref

if TYPE_CHECKING:
    from asyncio_thread import (
        BY_TIMER,
        END,
        FULL,
        HOLD,
        MARK_SIZE,
        RUN,
        SPAWN,
        WAKE,
        Callback,
        Future,
        Origin,
        Task,
        announced,
        current_task_or_none,
        local,
        pack_run,
        pack_wake,
        private,
        running_loop,
        this_thread,
    )

PYTHON_TASK_METHODS = (private._PyTask._Task__step, private._PyTask._Task__wakeup)
origins: dict[int, tuple[Origin, object]] = {}  # by the id of a scheduled handle


def task_of(callback: Any) -> Task:
    """The task that this callback takes a step of, unless it is a native wakeup. Or None."""
    kind = type(callback)
    if kind is Method:
        is_step = callback.__func__ in PYTHON_TASK_METHODS
    else:
        is_step = kind.__name__ == "TaskStepMethWrapper"
    return callback.__self__ if is_step else None


def hide_frame(error: BaseException) -> None:
    """A bare `raise` then leaves no sign of the hook."""
    if traceback := error.__traceback__:
        BaseException.with_traceback(error, traceback.tb_next)


def observing_run(run: Callback) -> Callback:
    """Wraps a handle's way to call back. The common case avoids every call that it can."""

    def _run(subject: Any) -> None:
        callback, thread = subject._callback, None
        task: Task
        try:
            try:
                thread = local.thread
            except AttributeError:
                thread = this_thread()
            outer_task, outer_origin = thread.task, thread.origin
            if type(callback) is BuiltinMethodType and callback.__name__ == "task_wakeup":
                task = callback.__self__
            elif (task := task_of(callback)) is not None:
                thread.name(task)  # before 3.13, it is named after it is scheduled
            thread.task, thread.origin = task, None
            if task is None:
                thread.enter_callback(callback, subject._args, origin_of(subject))
            else:
                pack_run(thread.buffer, at := thread.at, RUN, monotonic_ns(), id(task))
                thread.at = at = at + MARK_SIZE  # the end of the step flushes
                thread.header[1] = at + thread.skew
        except Exception:
            thread = None
        try:
            run(subject)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            if thread:
                try:
                    thread.task, thread.origin = outer_task, outer_origin
                    if thread.eager:
                        thread.adopt_eager_tasks()
                    thread.idle_since = now = monotonic_ns()
                    if task is not None and not task.done():
                        thread.suspend(task, now)
                    elif task is not None:
                        thread.ended(task)
                except Exception:
                    thread = None

    return _run


def origin_of(handle: Any) -> Origin | None:
    if type(handle) is Observed:
        return (BY_TIMER, monotonic_ns(), handle._due) if handle._due else handle._origin
    if isinstance(handle, events.TimerHandle):
        now, due = monotonic_ns(), handle.when() * 1e9
        return BY_TIMER, now, int(due) if 0 < due < now else now
    return origins.pop(id(handle), (None,))[0]


def on_schedule(callback: object, arguments: tuple[Any, ...], handle: object) -> Origin | None:
    """A plain callback inherits its scheduler's cause, so gather leads to the task that ended."""
    try:
        try:
            thread = local.thread
        except AttributeError:
            thread = this_thread()
        if type(callback) is BuiltinMethodType and callback.__name__ == "task_wakeup":
            task, future = callback.__self__, arguments[0]
            if (
                type(future) is Future
                and not future.cancelled()
                and thread.task is not None
                and (key := id(task)) in announced
                and (at := thread.at) <= FULL
            ):
                pack_wake(thread.buffer, at, WAKE, monotonic_ns(), key, thread.tid)  # BY_THREAD
                thread.at = at = at + MARK_SIZE
                thread.header[1] = at + thread.skew
                return None
        else:
            task = task_of(callback)
        if task is not None:
            if task is not thread.task:
                thread.scheduled(task, arguments)
            return None
        origin: Origin = thread.cause()
        if handle is not None:
            origins[id(handle)] = origin, ref(handle, partial(origins.pop, id(handle)))
        return origin
    except Exception:
        return None


def replace(owner: type, name: str, hook: Callback) -> None:
    setattr(owner, name, update_wrapper(hook, getattr(owner, name)))


def watch_standard_loop() -> None:
    # This does the work of the original, which is the same in every supported version.
    def _call_soon(self: Any, callback: Callback, args: Any, context: Any) -> Any:
        handle: Any = events.Handle(callback, args, self, context)
        if handle._source_traceback:
            del handle._source_traceback[-1]
        self._ready.append(handle)
        on_schedule(callback, args, handle)
        return handle

    replace(base_events.BaseEventLoop, "_call_soon", _call_soon)
    replace(events.Handle, "_run", observing_run(events.Handle._run))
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

    __slots__ = ("_args", "_callback", "_due", "_origin")
    _args: tuple[Any, ...]
    _callback: Callback
    _due: int
    _origin: Origin | None

    def _call_back(self) -> None:
        try:
            self._callback(*self._args)
        except BaseException as error:
            hide_frame(error)
            raise

    __call__ = observing_run(_call_back)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._callback, name)

    def __repr__(self) -> str:
        return repr(self._callback)


def watch_uvloop(loop_class: Any) -> None:
    def hook(name: str) -> None:
        schedule, place = getattr(loop_class, name), int(name == "call_later")

        def observing(self: Any, /, *given: Any, **named: Any) -> Any:
            if len(given) > place and type(callback := given[place]) is not Observed:
                observed = Observed()
                observed._callback = callback
                observed._args = arguments = given[place + 1 :]
                if place:
                    observed._due, given = due_after(given[0]), (given[0], observed)
                else:
                    observed._due, given = 0, (observed,)
                    if not self.is_closed():
                        observed._origin = on_schedule(callback, arguments, None)
            try:
                handle = schedule(self, *given, **named)
            except BaseException as error:
                hide_frame(error)
                raise
            if self.get_debug() and (created_at := getattr(handle, "_source_traceback", None)):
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


def watch_locks() -> None:
    """A wrapper around `acquire` would show in await stacks, so the lock's flag is watched."""

    def __setattr__(self: Any, name: str, value: object) -> None:
        try:
            if name == "_locked" and value != vars(self).get(name, False):
                this_thread().mark(HOLD, bool(value), 0, monotonic_ns(), 0, id(self))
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


def after_fork() -> None:
    announced.clear()
    if thread := getattr(local, "thread", None):
        thread.begin()


def install() -> None:
    pool = "concurrent.futures.thread"
    watch_standard_loop()
    watch_locks()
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
