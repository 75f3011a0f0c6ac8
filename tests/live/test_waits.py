"""Each kind of wait has its cause, its resource and its true waker."""

import platform
import re

import pytest
from harness import MS, WORKLOADS, in_private_mounts, in_sequence, record

WITHOUT_DEBUG_FILES = in_private_mounts(
    "test ! -d /usr/lib/debug || mount -t tmpfs tmpfs /usr/lib/debug"
)
PIPE = r"pipe:\[{id}\]"
TCP = r"tcp 127\.0\.0\.1:\d+ -> 127\.0\.0\.1:{id}"

# scene: cause, resource, context
ON_THREADS = {
    "mutex": ("lock", "plain_mutex", "thread"),
    "rwlock": ("lock", "shared_lock", "thread"),
    "condition": ("condition", "changed", "thread"),
    "barrier": ("condition", "meeting", "thread"),
    "bare_futex": ("futex", "bare_word", "thread"),
    "join": ("join", r"joined \(tid \d+\)", "thread"),
    "child": ("join", r"reaped \(pid \d+\)", "thread"),
    "pidfd": ("join", r"pidfd|watched \(pid \d+\)", "thread"),
    "sigwait": ("signal", "SIGUSR1", "thread"),
    "interrupted": ("signal", "SIGUSR1", "thread"),
    "flock": ("lock", "/.*/locked", "thread"),
}
ON_DESCRIPTORS = {
    "pipe": ("pipe", PIPE, "thread"),
    "pipe_end": ("pipe", PIPE, "thread"),
    "unix": ("socket", "unix unix.sock", "thread"),
    "tcp": ("socket", TCP, "softirq"),
    "tcp_end": ("socket", TCP, "softirq"),
    "accept": ("socket", r"tcp listener 127\.0\.0\.1:{id}", "softirq"),
    "eventfd": ("event", "eventfd", "thread"),
    "full_pipe": ("pipe", PIPE, "thread"),
    "full_unix": ("socket", "unix full_unix.sock", "thread"),
    "full_tcp": ("socket", TCP, "softirq"),
    "epoll_pipe": ("pipe", PIPE, "thread"),
    "epoll_tcp": ("socket", TCP, "softirq"),
    "epoll_eventfd": ("event", "eventfd", "thread"),
    "poll_pipe": ("pipe", PIPE, "thread"),
    "poll_tcp": ("socket", TCP, "softirq"),
    "select_unix": ("socket", "unix select_unix.sock", "thread"),
    "poll_both": ("pipe", PIPE, "thread"),
    "poll_both_tcp": ("socket", TCP, "softirq"),
    "select_both": ("pipe", PIPE, "thread"),
    "io_uring": ("io_uring", PIPE, "thread"),
}
ENDED_BY = {"join": "joined", "child": "reaped", "pidfd": "watched"}


@pytest.fixture(scope="module")
def trace(folder):
    programs = ["wait_threads", "wait_descriptors", "wait_timers", "mailbox"]
    commands = [[WORKLOADS / name] for name in programs] + [[WORKLOADS / "wait_disk", "stored"]]
    return record(folder / "waits.db", *in_sequence(*commands))


@pytest.fixture(scope="module")
def bare_trace(folder):
    return record(folder / "bare.db", WORKLOADS / "wait_threads", prefix=WITHOUT_DEBUG_FILES)


def wait_of(trace, scene):
    moment = trace.moment(f"{scene}.blocked")
    return next(wait for wait in trace.waits(scene) if wait.start_ns + wait.dur_ns > moment)


def check_scene(trace, scene, cause, resource, context):
    wait = wait_of(trace, scene)
    assert (wait.cause, wait.context) == (cause, context)
    assert re.fullmatch(resource.format(id=trace.measured.get(f"{scene}.id")), wait.resource)
    assert "be_waiter" in trace.functions(wait.stack_id)
    waker = trace.actor(ENDED_BY[scene]).tid if scene in ENDED_BY else None
    found = trace.column("SELECT tid FROM actors WHERE id = ?", wait.waker_id)
    assert found == [waker or trace.measured[f"{scene}.waker"]]


@pytest.mark.parametrize("scene", ON_THREADS | ON_DESCRIPTORS)
def test_a_wait_is_explained(trace, scene):
    check_scene(trace, scene, *(ON_THREADS | ON_DESCRIPTORS)[scene])


@pytest.mark.parametrize("scene", ON_THREADS)
def test_a_wait_is_explained_without_libcs_debug_symbols(bare_trace, scene):
    check_scene(bare_trace, scene, *ON_THREADS[scene])


@pytest.mark.parametrize(
    "scene", ["mutex", "condition", "pipe", "unix", "tcp", "epoll_tcp", "poll_tcp"]
)
def test_the_waker_has_a_stack(trace, scene):
    assert "be_waker" in trace.functions(wait_of(trace, scene).waker_stack_id)


@pytest.mark.parametrize("scene", ["full_pipe", "full_unix", "full_tcp"])
def test_a_full_buffer_leads_to_its_reader_only_while_it_is_full(trace, scene):
    moment = trace.moment(f"{scene}.blocked")
    steps = trace.path("--actor", scene).steps
    (step,) = (step for step in steps if step.start_ns <= moment < step.end_ns)
    assert step.actor.tid == trace.measured[f"{scene}.waker"]
    assert [via.actor.name for via in step.via] == [scene]


@pytest.mark.parametrize("name", ["sleep", "wall_clock", "timerfd", "epoll_timeout"])
def test_a_timer_has_its_due_time(trace, name):
    (wait,) = (wait for wait in trace.waits(name) if wait.cause == "timer")
    assert (wait.context, wait.waker_id) == ("timer", None)
    latest = min(wait.start_ns + 100 * MS, wait.start_ns + wait.dur_ns)
    assert trace.moment(f"{name}.due") <= wait.due_ns <= latest


@pytest.mark.parametrize(
    ("function", "cause"),
    [("write_and_sync", "disk"), ("read_uncached", "disk"), ("touch_uncached", "page_fault")],
)
def test_a_wait_for_storage_names_the_file(trace, folder, function, cause):
    waits = [wait for wait in trace.waits("wait_disk") if function in (wait.site or "")]
    longest = max(waits, key=lambda wait: wait.dur_ns)
    has_address = cause != "page_fault" or platform.machine() == "x86_64"  # from a tracepoint
    file = str(folder / "stored") if has_address else None
    assert (longest.cause, longest.resource) == (cause, file)
    assert {wait.waker_id for wait in waits} == {None}
    assert "[kernel]" in {frame.module for frame in trace.frames(longest.stack_id)}


@pytest.mark.parametrize("reader", ["pipe_reader", "unix_reader", "tcp_reader"])
def test_each_read_is_matched_to_the_write_of_its_last_byte(trace, reader):
    messages = trace.rows(
        """SELECT * FROM messages LEFT JOIN actors ON id = sender_id
           WHERE receiver_id = ? ORDER BY read_ns""",
        trace.actor(reader).id,
    )
    writers = [f"writer{n}" for name, n in trace.measured.items() if name.startswith(reader)]
    assert len(writers) >= 5
    assert [message.name for message in messages] == writers
    for message in messages:
        assert message.evidence == "observed"
        assert message.sent_ns <= message.arrived_ns < message.read_ns
