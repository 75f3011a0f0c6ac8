"""Runs the suites of `./dev test`, from the top folder, and ends with `N passed, N failed`."""

import argparse
import functools
import json
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

import arm64
import lint
from commands import TIME_LIMIT_SECONDS, Word, run, succeeds
from disturbance import run_undisturbed, run_whole_undisturbed
from shares import guests_that_fit, run_in_shares
from tally import Tally

PLAIN = Path("build").absolute()
SANITIZED = Path("build-sanitized").absolute()
CACHE = Path(".cache").absolute()
RESULTS = PLAIN / "results"
BUILD_OPTIONS = {PLAIN: [], arm64.BUILD: [], SANITIZED: ["b_sanitize=address,undefined"]}
# No command of whywait exits with this, so a test that expects a failure still notices.
SANITIZER_OPTIONS = "halt_on_error=1:exitcode=99:print_stacktrace=1"
# What `whywait doctor` prints when the machine is at fault. A rejected program is not among them.
BPF_REFUSAL = re.compile(r"^MISSING +((kernel|BTF|privileges) .*|BPF .*does not allow BPF.*)", re.M)
ONE_OF_EACH_RUNTIME = {"WHYWAIT_WITHOUT_VARIANTS": "current newest uvloop"}
ONLY_IF_NAMED = ("linux-6.1", "linux-6.12", "arm64", "linux-arm64")


class BuildFailed(Exception):
    pass


@functools.cache
def compiles(build: Path) -> bool:
    if build == arm64.BUILD and not arm64.configure():
        return False
    options = ["tests=true", "werror=true", *BUILD_OPTIONS[build]]
    return succeeds(sys.executable, "tools/configure.py", build, *options) and succeeds(
        "ninja", "--quiet", "-k0", "-C", build
    )


def built(build: Path) -> Path:
    if not compiles(build):
        raise BuildFailed(f"{build.name}/ does not compile")
    return build


def sanitized_whywait() -> Path:
    """The plain build with the sanitized whywait in it: the traced programs stay as they are."""
    mixed = built(SANITIZED) / "with-plain-workloads"
    shutil.rmtree(mixed, ignore_errors=True)
    mixed.mkdir()
    (mixed / "whywait").hardlink_to(SANITIZED / "whywait")
    for folder in ("demo", "tests"):
        (mixed / folder).symlink_to(built(PLAIN) / folder)
    return mixed


@contextmanager
def sanitizer_watch(tally: Tally) -> Iterator[dict[str, str]]:
    """Yields an environment in which even a process whose status nobody reads fails the suite."""
    with tempfile.TemporaryDirectory() as logs:
        os.chmod(logs, 0o1777)  # the recorder gives up root
        yield {
            "ASAN_OPTIONS": f"exitcode=99:log_path={logs}/report",
            "UBSAN_OPTIONS": f"{SANITIZER_OPTIONS}:log_path={logs}/report",
        }
        for log in sorted(Path(logs).iterdir()):
            tally.failed.append(f"sanitizer {log.name}")
            run("cat", log, as_root=not os.access(log, os.R_OK))


@functools.cache
def bpf_refusal() -> str | None:
    doctor = [str(built(PLAIN) / "whywait"), "doctor"]
    if os.geteuid():
        doctor.insert(0, "sudo")
        if not shutil.which("sudo") or subprocess.call(["sudo", "true"]):
            return "recording needs root, and sudo is not available"
    refusal = BPF_REFUSAL.search(subprocess.run(doctor, stdout=subprocess.PIPE, text=True).stdout)
    return " ".join(refusal[1].split()) if refusal else None


def pytest(report: Path, *tests: str) -> list[Word]:
    return [sys.executable, "-m", "pytest", "-q", "--tb=short", f"--junitxml={report}", *tests]


def run_unit(tally: Tally, build: Path, env: dict[str, str]) -> None:
    log = built(build) / "meson-logs/testlog.json"
    log.unlink(missing_ok=True)
    meson_test: list[Word] = ["meson", "test", "-C", build, "--no-rebuild", "--print-errorlogs"]
    status = run(*meson_test, env=env | {"CMOCKA_MESSAGE_OUTPUT": "TAP"})
    for program in map(json.loads, log.read_text().splitlines() if log.exists() else []):
        tally.add_tap(program["name"], program["stdout"], program["returncode"])
    if status and not tally.failed:
        tally.failed.append(f"meson test gave exit status {status}")


def run_pytest(tally: Tally, folder: str, report: Path, env: dict[str, str]) -> None:
    tally.add_report(report, run(*pytest(report, folder), env=env))


def run_live(
    tally: Tally, report: Path, launch: Callable[[list[Word]], int], at_once: int = 1
) -> None:
    """`launch` runs a pytest command where it can record."""

    def run_share(number: int, tests: list[str]) -> Tally:
        result = Tally()
        own_report = report.with_stem(f"{report.stem}-{number}") if number else report
        own_report.unlink(missing_ok=True)
        result.add_report(own_report, launch(pytest(own_report, *tests)))
        return result

    run_undisturbed(tally, lambda tests: run_in_shares(tests, at_once, run_share))


def run_on_host(tally: Tally, report: Path, env: dict[str, str]) -> None:
    run_live(tally, report, lambda tests: run(*tests, env=env, as_root=True))


def run_in_guest(
    tally: Tally,
    report: Path,
    env: dict[str, str],
    selection: str,
    *options: str,
    seconds: int,
    at_once: int = 1,
) -> None:
    if os.uname().machine != "x86_64":
        tally.skipped.append("the guest needs an x86-64 host")
        return
    guest: list[Word] = [
        "tests/guest/run",
        *options,
        "--timeout",
        str(seconds),
        "--results",
        RESULTS,
    ]

    def launch(tests: list[Word]) -> int:
        python = "/usr/bin/python3" if "--arm64" in options else tests[0]
        return run(*guest, python, *tests[1:], "-k", selection, env=env, seconds=seconds + 60)

    run_live(tally, report, launch, at_once)


def record_for_browser() -> Path:
    """Records the captures for browser tests that may not."""
    folder = RESULTS / "captures"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    launcher: list[Word] = ["tests/guest/run", "--results", RESULTS] if bpf_refusal() else ["sudo"]
    subprocess.run([*launcher, "web/tests/record.sh", PLAIN, folder], check=False)
    return folder


def suite_build(tally: Tally, report: Path) -> None:
    """everything compiles with -Werror, and the BPF programs for both architectures"""
    tally.check("-Werror build", compiles(PLAIN))
    lint.check_bpf_architectures(tally)


def suite_lint(tally: Tally, report: Path) -> None:
    """clang-format, ruff, mypy, shellcheck, eslint, tsc, rustfmt and clippy"""
    lint.check_style(tally)


def suite_tidy(tally: Tally, report: Path) -> None:
    """clang-tidy"""
    lint.check_tidy(tally, built(PLAIN))


def suite_tools(tally: Tally, report: Path) -> None:
    """tests/tools: the counting of results, and the guest runner"""
    run_pytest(tally, "tests/tools", report, {})


def suite_unit(tally: Tally, report: Path) -> None:
    """tests/unit and tests/scenarios"""
    run_unit(tally, PLAIN, {})


def suite_unit_sanitized(tally: Tally, report: Path) -> None:
    """the same under ASan and UBSan"""
    with sanitizer_watch(tally) as env:
        run_unit(tally, SANITIZED, env)


def suite_cli(tally: Tally, report: Path) -> None:
    """tests/cli: the commands that read a trace"""
    run_pytest(tally, "tests/cli", report, {"WHYWAIT_BUILD": str(built(PLAIN))})


def suite_cli_sanitized(tally: Tally, report: Path) -> None:
    """the same under ASan and UBSan"""
    with sanitizer_watch(tally) as env:
        run_pytest(tally, "tests/cli", report, env | {"WHYWAIT_BUILD": str(sanitized_whywait())})


def suite_browser(tally: Tally, report: Path) -> None:
    """web/tests: the viewer in Chromium"""
    reporters = (
        "--test-reporter=spec --test-reporter-destination=stdout"
        f' --test-reporter=junit --test-reporter-destination="{report}"'
    )
    env = {"WHYWAIT_BUILD": str(built(PLAIN)), "NODE_OPTIONS": reporters}

    def attempt() -> Tally:
        if os.geteuid() or bpf_refusal():
            env["WHYWAIT_CAPTURES"] = str(record_for_browser())
        result = Tally()
        report.unlink(missing_ok=True)
        result.add_report(report, run("npm", "--prefix", "web", "test", env=env))
        return result

    run_whole_undisturbed(tally, attempt)


def suite_live(tally: Tally, report: Path) -> None:
    """tests/live: real recordings on this kernel"""
    run_on_host(tally, report, {"WHYWAIT_BUILD": str(built(PLAIN))})


def suite_live_sanitized(tally: Tally, report: Path) -> None:
    """the same under ASan and UBSan, with one scheduler, one Node and one event loop"""
    build = {"WHYWAIT_BUILD": str(sanitized_whywait())}
    if bpf_refusal():
        # Sanitizers under emulation are too slow for the whole suite.
        options = {"ASAN_OPTIONS": "exitcode=99", "UBSAN_OPTIONS": SANITIZER_OPTIONS}
        run_in_guest(tally, report, build | options, "test_paths", seconds=TIME_LIMIT_SECONDS)
        return
    with sanitizer_watch(tally) as env:
        run_on_host(tally, report, build | env | ONE_OF_EACH_RUNTIME)


def suite_package(tally: Tally, report: Path) -> None:
    """tests/package: meson install, the release tarball and the .deb"""
    built(PLAIN)
    refused = {"WHYWAIT_BPF_REFUSED": "1"} if bpf_refusal() else {}
    run_pytest(tally, "tests/package", report, refused)


def suite_guest(tally: Tally, report: Path) -> None:
    """the whole-system tests, on Debian's 6.1 kernel in QEMU"""
    selection = "whole_system or every_kernel_program"
    run_in_guest(tally, report, {"WHYWAIT_BUILD": str(built(PLAIN))}, selection, seconds=600)


def prebuild_workloads() -> None:
    """The tests would build these themselves, but the guest is slow and has no network."""
    for runtime in ("tokio", "go"):
        builder = [sys.executable, f"tests/workloads/{runtime}/build.py"]
        subprocess.run(builder, stdout=subprocess.DEVNULL, check=True)
    cargo = ["cargo", "build", "--release", "--locked", "--quiet"]
    for_tokio = runpy.run_path("tests/workloads/tokio/build.py")["ENVIRONMENT"]
    subprocess.run(cargo, cwd="tests/workloads/tokio", env=for_tokio, check=True)
    cargo.append(f"--target-dir={CACHE / 'locks'}")
    subprocess.run(cargo, cwd="tests/workloads/locks/rust", check=True)


def run_on_kernel(tally: Tally, report: Path, *options: str) -> None:
    env = {"WHYWAIT_BUILD": str(built(PLAIN))} | ONE_OF_EACH_RUNTIME
    prebuild_workloads()
    options += ("--steady", "--scratch", str(CACHE))
    limit = 3 * TIME_LIMIT_SECONDS
    run_in_guest(tally, report, env, "", *options, seconds=limit, at_once=guests_that_fit())


def suite_linux_6_1(tally: Tally, report: Path) -> None:
    """only if named: tests/live on Debian's 6.1 kernel in QEMU"""
    run_on_kernel(tally, report)


def suite_linux_6_12(tally: Tally, report: Path) -> None:
    """only if named: the same on 6.12"""
    run_on_kernel(tally, report, "--kernel", "6.12")


def suite_arm64(tally: Tally, report: Path) -> None:
    """only if named: a cross build for arm64, and its unit and cli tests under qemu-user"""
    run_unit(tally, arm64.BUILD, {})
    run_pytest(tally, "tests/cli", report, {"WHYWAIT_BUILD": str(arm64.emulated_build())})


def suite_linux_arm64(tally: Tally, report: Path) -> None:
    """only if named: the core of tests/live on arm64 Linux 6.1 in QEMU"""
    env = {"WHYWAIT_BUILD": str(built(arm64.BUILD))} | ONE_OF_EACH_RUNTIME
    options = ["--arm64", "--steady"]
    run_in_guest(tally, report, env, arm64.LIVE_TESTS, *options, seconds=TIME_LIMIT_SECONDS)


SUITES: dict[str, Callable[[Tally, Path], None]] = {
    "build": suite_build,
    "lint": suite_lint,
    "tidy": suite_tidy,
    "tools": suite_tools,
    "guest": suite_guest,
    "unit": suite_unit,
    "unit-sanitized": suite_unit_sanitized,
    "cli": suite_cli,
    "cli-sanitized": suite_cli_sanitized,
    "package": suite_package,
    "browser": suite_browser,
    "live": suite_live,
    "live-sanitized": suite_live_sanitized,
    "linux-6.1": suite_linux_6_1,
    "linux-6.12": suite_linux_6_12,
    "arm64": suite_arm64,
    "linux-arm64": suite_linux_arm64,
}


def chosen_suites() -> list[str]:
    parser = argparse.ArgumentParser(
        prog="./dev test",
        epilog="suites:\n" + "\n".join(f"  {name:16}{s.__doc__}" for name, s in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="by default, nearly all")
    names: list[str] = parser.parse_args().suites or [
        name for name in SUITES if name not in ONLY_IF_NAMED
    ]
    for name in names:
        if name not in SUITES:
            parser.error(f"there is no suite '{name}'; choose from {', '.join(SUITES)}")
    if "live" in names and compiles(PLAIN) and bpf_refusal():
        print(f"The live tests will run in the guest only. This machine: {bpf_refusal()}")
        names = [*(name for name in names if name not in ("live", "guest")), "linux-6.1"]
    return list(dict.fromkeys(names))


def run_suite(name: str) -> Tally:
    tally = Tally()
    report = RESULTS / f"{name}.xml"
    try:
        RESULTS.mkdir(parents=True, exist_ok=True)
        report.unlink(missing_ok=True)
        SUITES[name](tally, report)
    except BuildFailed as error:
        tally.failed.append(str(error))
    except Exception as error:
        traceback.print_exc()
        tally.failed.append(repr(error))
    tally.close(skips_fail=os.environ.get("CI") == "true")
    return tally


def run_timed(name: str) -> tuple[Tally, float]:
    print(f"\n== {name}")
    start = time.monotonic()
    return run_suite(name), time.monotonic() - start


def use_idle_time() -> None:
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    with (RESULTS / "idle.log").open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())


def run_suites(names: list[str]) -> dict[str, tuple[Tally, float]]:
    """Recordings mostly sleep, so the static checks take the CPU time that they leave."""
    static = [name for name in names if name in ("lint", "tidy") and "live" in names]
    RESULTS.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(1, get_context("fork"), initializer=use_idle_time) as idle:
        pending = {name: idle.submit(run_timed, name) for name in static}
        results = {name: run_timed(name) for name in names if name not in static}
        results |= {name: result.result() for name, result in pending.items()}
    if static:
        print((RESULTS / "idle.log").read_text(), end="")
    return {name: results[name] for name in names}


def main() -> int:
    summary = []
    passed = failed = 0
    for name, (tally, seconds) in run_suites(chosen_suites()).items():
        counts = f"{tally.passed:6}{len(tally.failed):6}{len(tally.skipped):6}"
        summary.append(f"{name:16}{counts}{seconds:9.0f}")
        summary += [f"    FAIL {test}" for test in tally.failed]
        summary += [f"    AGAIN {test}" for test in tally.repeated]
        summary += [f"    SKIP {test}" for test in tally.skipped]
        passed += tally.passed
        failed += len(tally.failed)
    print(f"\n{'suite':16}  pass  fail  skip  seconds", *summary, sep="\n")
    print(f"\n{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
