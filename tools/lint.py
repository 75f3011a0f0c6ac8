"""The static checks. Each tool counts as one test."""

import json
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from commands import Word, succeeds
from layers import wrong_way_includes
from tally import Tally

BPF_SOURCE = "bpf/whywait.bpf.c"
BPF_FLAGS = ["-target", "bpf", "-mcpu=v3", "-O2", "-g", "-Wall", "-Werror", "-DDIRECT_READS"]
MODULE_FLAGS = ["-std=gnu2x", "-D_GNU_SOURCE", "-I."]


def is_generated(folder: Path) -> bool:
    hidden = folder.name.startswith(".") and folder.name != ".ci"
    at_top = folder.parent == Path()
    return (
        hidden
        or folder.name in ("node_modules", "__pycache__")
        or (at_top and folder.name.startswith("build"))
    )


def source_files(*suffixes: str) -> list[Path]:
    found: list[Path] = []
    for parent, folders, names in os.walk("."):
        folders[:] = [name for name in folders if not is_generated(Path(parent, name))]
        found += [Path(parent, name) for name in names if Path(name).suffix in suffixes]
    return sorted(found)


def shell_scripts() -> list[Path]:
    def is_script(path: Path) -> bool:
        first_line = path.read_bytes().partition(b"\n")[0]
        return path.suffix == ".sh" or (first_line.startswith(b"#!") and first_line.endswith(b"sh"))

    return [path for path in source_files("", ".sh") if is_script(path)]


def llvm_tool(name: str) -> str:
    return shutil.which(f"{name}-14") or name


def check_style(tally: Tally) -> None:
    c_files = source_files(".c", ".h", ".cc", ".cpp")
    formatted = succeeds(llvm_tool("clang-format"), "--dry-run", "-Werror", *c_files)
    tally.check("clang-format", formatted)
    complaints = wrong_way_includes(c_files)
    for complaint in complaints:
        print(complaint)
    tally.check("one-way includes", not complaints)
    tally.check("ruff check", succeeds("ruff", "check", "--quiet", "--output-format=concise"))
    tally.check("ruff format", succeeds("ruff", "format", "--quiet", "--diff"))
    tally.check("mypy", succeeds("mypy"))
    tally.check("shellcheck", succeeds("shellcheck", "--external-sources", *shell_scripts()))
    for script in ("lint", "typecheck"):
        tally.check(f"npm run {script}", succeeds("npm", "--prefix", "web", "run", script))
    for program in source_files(".rs"):
        tally.check(f"rustfmt {program}", succeeds("rustfmt", "--edition=2021", "--check", program))
        if "/src/" in str(program):  # a package, which cannot be compiled without its dependencies
            continue
        with tempfile.TemporaryDirectory() as scratch:
            flags = ["--edition=2021", "-Dwarnings", "--emit=metadata", "--out-dir", scratch]
            tally.check(f"clippy {program}", succeeds("clippy-driver", *flags, program))
    check_go(tally)
    check_erlang(tally)
    check_node_module(tally)


def check_node_module(tally: Tally) -> None:
    tools, module = Path("web/node_modules/.bin"), "collector/runtimes/node/module"
    folders = [module, "tests/workloads/node"]
    eslint = ["--config", "web/eslint.node.js", "--max-warnings=0"]
    prettier = ["--config", "web/.prettierrc.json", "--check", "--log-level=warn"]
    tally.check("eslint for Node", succeeds(tools / "eslint", *eslint, *folders))
    tally.check("prettier for Node", succeeds(tools / "prettier", *prettier, *folders))
    tally.check("tsc for Node", succeeds(tools / "tsc", "--project", module))


def check_go(tally: Tally) -> None:
    # The distribution's is the oldest that the workloads must suit.
    tools = min(Path("/usr/lib").glob("go-1.*/bin"))
    differences = subprocess.run([tools / "gofmt", "-d", *source_files(".go")], capture_output=True)
    print((differences.stdout + differences.stderr).decode(), end="")
    tally.check("gofmt", differences.returncode == 0 and not differences.stdout)
    for module in source_files(".mod"):
        vet: list[Word] = [
            "env",
            "-C",
            module.parent,
            tools / "go",
            "vet",
            "-buildvcs=false",
            "./...",
        ]
        tally.check(f"go vet {module.parent}", succeeds(*vet))


def check_erlang(tally: Tally) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tally.check("erlc", succeeds("erlc", "-Werror", "-o", scratch, *source_files(".erl")))


def check_bpf_architectures(tally: Tally) -> None:
    for architecture in ("x86", "arm64"):
        flags = [*BPF_FLAGS, f"-D__TARGET_ARCH_{architecture}", "-c", "-o", os.devnull]
        tally.check(f"BPF for {architecture}", succeeds("clang", *flags, BPF_SOURCE))


def tidy(arguments: list[str]) -> bool:
    command = [llvm_tool("clang-tidy"), "--quiet", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        print(result.stdout or result.stderr, end="")
    return result.returncode == 0


# The analyzer's default spends minutes on the paths through a few long loops.
ANALYZER_BUDGET = [
    f"--extra-arg={word}" for word in ("-Xclang", "-analyzer-config", "-Xclang", "max-nodes=30000")
]


def check_tidy(tally: Tally, build: Path) -> None:
    entries = json.loads((build / "compile_commands.json").read_text())
    compiled = {(build / entry["file"]).resolve() for entry in entries}
    files = [path for path in source_files(".c", ".cc", ".cpp") if path.resolve() in compiled]
    jobs = [
        ["-p", str(build), "--extra-arg=-Wno-error", *ANALYZER_BUDGET, str(path)] for path in files
    ]
    # The modules that are loaded into programs are built by hand, and so have no entries.
    modules = [path for path in source_files(".c") if path.parts[0] == "collector"]
    jobs += [
        [*ANALYZER_BUDGET, str(path), "--", *MODULE_FLAGS] for path in modules if path not in files
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        tally.check("clang-tidy", bool(jobs) and all(list(pool.map(tidy, jobs))))
    bpf_job = ["--header-filter=/bpf/[a-z_.]*h$", BPF_SOURCE, "--", *BPF_FLAGS]
    tally.check("clang-tidy on BPF", tidy([*bpf_job, "-D__TARGET_ARCH_x86"]))
