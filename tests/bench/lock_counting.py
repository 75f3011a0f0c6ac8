"""What `--locks all` adds to an uncontended acquisition. Run it as root, through `./dev bench`."""

import argparse
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from measuring import BUILD, WHYWAIT, spread, timed

ACQUISITIONS = 5_000_000


def nanoseconds_each(kind: str, trace: Path, *flags: str) -> float:
    workload = [str(BUILD / "tests/bench/take_lock"), kind, str(ACQUISITIONS)]
    output, _ = timed([WHYWAIT, "record", "-o", str(trace), *flags, "--", *workload])
    with closing(sqlite3.connect(trace)) as db:
        [tries] = db.execute("select max(tries) from locks").fetchone()
    trace.unlink()
    if flags and tries != ACQUISITIONS:
        sys.exit(f"bench: {tries} tries were counted, not {ACQUISITIONS}")
    return int(output) / ACQUISITIONS


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_known_args()[0].rounds
    print(f"\nUncontended lock and unlock, over 1024 locks; median (range) of {rounds} runs")
    row = "{:16}{:26}{}".format
    print(row("", "ns, recorded", "ns added by --locks all"))
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "trace"
        for kind, title in (("mutex", "mutex"), ("read", "rwlock, read")):
            plain, added = [], []
            for _ in range(rounds):
                plain.append(nanoseconds_each(kind, trace))
                added.append(nanoseconds_each(kind, trace, "--locks", "all") - plain[-1])
            print(row(title, spread(plain), spread(added)))


if __name__ == "__main__":
    main()
