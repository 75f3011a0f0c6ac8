"""What a traced process controls cannot stop the recorder, or make it read other files."""

import os
import random
import shutil
import signal
import struct
from pathlib import Path

import pytest
from harness import SOURCES, WHYWAIT, WORKLOADS, Trace, in_sequence, record, started, succeed

SORTER = SOURCES / "sorter.c"
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
HUGE = 64 << 30
SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
# Each pair of arguments repeats the last twice, so demangled it would take 2 ** 33 bytes.
DOUBLING = (
    "_Z1fI1AIiE" + "".join(f"S0_IS{n}_S{n}_E" for n in "123456789ABCDEFGHIJKLMNOPQRSTUVW") + "Evv"
)


def find_section(image, name):
    """Where its header is, and its own offset and size."""
    (table,), (count, names) = (
        struct.unpack_from("<Q", image, 40),
        struct.unpack_from("<HH", image, 60),
    )
    places = [table + n * SECTION_HEADER.size for n in range(count)]
    headers = [SECTION_HEADER.unpack_from(image, place) for place in places]
    for place, header in zip(places, headers, strict=True):
        if image[headers[names][4] + header[0] :].startswith(name.encode() + b"\0"):
            return place, header[4], header[5]
    raise KeyError(name)


def replace_with_fifo(path):
    path.unlink()
    os.mkfifo(path)


def write_program(path, image):
    path.write_bytes(image)
    path.chmod(0o755)


def build_with_other_files(folder):
    for name in ("split", "split_fifo"):
        succeed("gcc", "-O2", "-g", "-gsplit-dwarf", "-c", SORTER, "-o", f"{name}.o", cwd=folder)
        succeed("gcc", f"{name}.o", "-o", name, cwd=folder)
    replace_with_fifo(folder / "split_fifo.dwo")
    for name in ("shared", "shared_fifo"):
        for copy in (name, f"{name}_twin"):
            shutil.copy(folder / "plain", folder / copy)
        succeed("dwz", "-m", f"{name}.alt", name, f"{name}_twin", cwd=folder)
    replace_with_fifo(folder / "shared_fifo.alt")
    for name in ("link_fifo", "link_device", "link_huge"):
        shutil.copy(folder / "plain", folder / f"{name}.debug")
        flags = ["-g", "-R", ".note.gnu.build-id", f"--add-gnu-debuglink={name}.debug"]
        succeed("objcopy", *flags, "plain", name, cwd=folder)
    replace_with_fifo(folder / "link_fifo.debug")
    (folder / "link_device.debug").unlink()
    (folder / "link_device.debug").symlink_to("/dev/zero")
    os.truncate(folder / "link_huge.debug", HUGE)


def build_damaged(folder):
    plain = (folder / "plain").read_bytes()
    image = bytearray(plain)
    struct.pack_into("<Q", image, find_section(plain, ".symtab")[0] + 32, 6 << 30)
    write_program(folder / "huge_table", image)
    os.truncate(folder / "huge_table", HUGE)
    noise = random.Random(1)
    for section in SCRAMBLED:
        image = bytearray(plain)
        _, offset, size = find_section(plain, f".{section}")
        for place in noise.sample(range(offset, offset + size), size // 10):
            image[place] = noise.randrange(256)
        write_program(folder / section, image)
    succeed("objcopy", f"--redefine-sym=compare={DOUBLING}", "plain", "doubling", cwd=folder)
    shutil.copy(folder / "plain", folder / "cut_short")


SCRAMBLED = ["symtab", "strtab", "eh_frame", "debug_info", "debug_abbrev", "debug_line"]
WITH_SYMBOLS = ["split_fifo", "shared_fifo", "link_fifo", "link_device", "link_huge"]
PROGRAMS = ["split", "shared", *WITH_SYMBOLS, "huge_table", *SCRAMBLED, "doubling", "cut_short"]


@pytest.fixture(scope="module")
def plain(folder):
    succeed("gcc", "-O2", "-g", SORTER, "-o", folder / "plain")
    return folder / "plain"


@pytest.fixture(scope="module")
def files(folder, plain):
    build_with_other_files(folder)
    build_damaged(folder)
    commands = [*([f"./{name}"] for name in PROGRAMS), ["truncate", "-s", "100", "cut_short"]]
    return record(folder / "files.db", *in_sequence(*commands))


def sleeping_frames(trace, name):
    (wait,) = (wait for wait in trace.waits(name) if wait.cause == "timer")
    return trace.frames(wait.stack_id)


def sleeping_in(trace, name):
    return [frame.function for frame in sleeping_frames(trace, name)]


def test_no_file_stops_the_recorder(files):
    assert files.capture["complete"] == 1
    for name in PROGRAMS:
        assert any("nanosleep" in (function or "") for function in sleeping_in(files, name)), name


@pytest.mark.parametrize("name", ["split", "shared"])
def test_debug_information_in_other_files_is_found(files, name):
    assert {"innermost", "middle", "compare"} <= set(sleeping_in(files, name))


@pytest.mark.parametrize("name", WITH_SYMBOLS)
def test_symbols_are_left_when_such_a_file_is_a_trap(files, name):
    assert {"innermost", "compare"} & set(sleeping_in(files, name)) == {"compare"}


def test_a_symbol_that_would_fill_memory_stays_mangled(files):
    assert DOUBLING in sleeping_in(files, "doubling")


# What is made of /tmp/perf-PID.map, given a file that names the code; and whether that is read.
PERF_MAPS = {
    "moved": ('mv "$0" $map', True),
    "long": (f'truncate -s {HUGE} $map; printf "\\n\\n" >>$map; cat "$0" >>$map', True),
    "symlink": ('ln -s "$0" $map', False),
    "hard_link": ('ln "$0" $map', False),
    "anothers": ('mv "$0" $map; chown 65534 $map', False),
    "fifo": ("mkfifo $map", False),
}


def test_a_perf_map_is_read_only_if_it_is_the_process_s_own_file(folder, tmp_path):
    commands = []
    for name, (make, _) in PERF_MAPS.items():
        (folder / name).symlink_to(WORKLOADS / "jit")
        prepare = f'echo "1 ffffffffffff {name}" >"$0"; map=/tmp/perf-$$.map; rm -f $map; {make}'
        # A map that is older than its program counts only while that is alive.
        script = f'{prepare}; touch -d tomorrow $map; echo {name} $$; exec ./{name} "$0.unused"'
        commands.append(["sh", "-ec", script, tmp_path / name])
    trace = record(folder / "maps.db", *in_sequence(*commands))
    for name in PERF_MAPS:
        Path(f"/tmp/perf-{trace.measured[name]}.map").unlink()
    read = {name: name in sleeping_in(trace, name) for name in PERF_MAPS}
    assert read == {name: is_read for name, (_, is_read) in PERF_MAPS.items()}


def lookalike(original, path, mode):
    """A copy with the same size and time, and another build id, which this returns."""
    image = bytearray(original.read_bytes())
    _, offset, size = find_section(image, ".note.gnu.build-id")
    build_id = random.Random(path.name).randbytes(size - 16)
    image[offset + 16 : offset + size] = build_id
    path.write_bytes(image)
    shutil.copystat(original, path)
    path.chmod(mode)
    return build_id.hex()


def test_a_path_that_is_swapped_leads_to_no_file_that_the_process_may_not_read(folder, plain):
    loader = Path(succeed("sh", "-c", f"ldd {plain} | grep -o '/[^ ]*/ld-[^ ]*'").strip())
    # Its constructor sleeps, so that the loader is on a stack.
    succeed("gcc", "-shared", "-fPIC", "-Wl,-init,sort_numbers", SORTER, "-o", folder / "nap.so")
    swaps, build_ids, script = {}, {}, ["echo; read go"]
    for kind, mode in (("public", 0o755), ("private", 0o700)):
        program, link = folder / f"{kind}_program", folder / f"{kind}_loader"
        link.symlink_to(loader)
        succeed("gcc", f"-Wl,--dynamic-linker={link}", SORTER, "-o", program)
        own = Path(shutil.copy(plain, folder / f"{kind}_own"))
        for path, original in ((link, loader), (own, own)):
            swaps[path] = path.with_suffix(".other")
            build_ids[lookalike(original, swaps[path], mode)] = path.name
        script += [f"LD_PRELOAD=./nap.so {program}", str(own)]
    command = [*AS_NOBODY, "sh", "-ec", "; ".join([*script, "echo; read go"])]
    path = folder / "swapped.db"
    with started(WHYWAIT, "record", "-o", path, "--", *command, cwd=folder) as recorder:
        recorder.stdout.readline()
        # A stopped recorder is sure to look too late.
        recorder.send_signal(signal.SIGSTOP)
        print(file=recorder.stdin, flush=True)
        recorder.stdout.readline()
        for name, other in swaps.items():
            name.unlink()
            name.symlink_to(other)
        recorder.send_signal(signal.SIGCONT)
        _, errors = recorder.communicate("\n")
    assert recorder.returncode == 0, errors
    read = Trace(path).column("SELECT build_id FROM _modules")
    assert {name for build_id, name in build_ids.items() if build_id in read} == {
        "public_loader",
        "public_own",
    }


def test_noise_in_shared_memory_spoils_no_other_process_s_answer(folder, plain):
    commands = in_sequence([WORKLOADS / "meddler"], [plain])
    trace = record(folder / "noise.db", *commands, flags=["--locks", "all"])
    assert trace.column("SELECT count(*) > 0 FROM actors WHERE kind = 'task'") == [1]
    assert "innermost" in sleeping_in(trace, "plain")
    assert trace.path().steps
    succeed(WHYWAIT, "locks", trace.file)
