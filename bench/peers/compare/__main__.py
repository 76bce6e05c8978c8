"""Measures kring side by side with other Kafka producers. bench/peers/README.md has the method.

Exits with 1 if a run failed.
"""

import argparse
import json
import os
import platform
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from fnmatch import fnmatch
from pathlib import Path

from . import build, report
from .cases import BARE, KRING, PEERS, Case
from .chart import chart
from .figures import Row, Run
from .rows import ROWS
from .schedule import Comparison, Timing, estimate, progress
from .wire import BrokerError

FULL = Timing(repeats=5, seconds=3, warmup=1, java_warmup=10, broker_warmup=30)
QUICK = Timing(repeats=3, seconds=1, warmup=0.3, java_warmup=5, broker_warmup=15)
PEER_NAMES = [peer.name for peer in (*PEERS, BARE)]


class UsageError(Exception):
    pass


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("scripts/compare", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--list", action="store_true", help="list the rows, and estimate the time")
    add("--rows", default="*", help="names or patterns between commas, such as 'cpu-*,hop'")
    add("--peers", default="*", help="of " + ", ".join(PEER_NAMES))
    add("--quick", action="store_true", help="fewer and shorter runs (in brackets below)")
    for name, meaning in {
        "repeats": "runs of each case",
        "seconds": "the measured window",
        "warmup": "seconds before it",
        "java_warmup": "seconds for the JVM at each new load",
        "broker_warmup": "seconds for each new kind of load; four times that for three brokers",
    }.items():
        defaults = f"{getattr(FULL, name)} [{getattr(QUICK, name)}]"
        kind = int if name == "repeats" else float
        add("--" + name.replace("_", "-"), type=kind, metavar="N", help=f"{meaning}: {defaults}")
    add("--kring", default="", metavar="FLAGS", help="for kring's driver: --kring='--shards 2'")
    add("--before", type=Path, metavar="PATH", help="an older driver of kring's, to run in turns")
    add("--json", type=Path, metavar="FILE", help="every run's report, saved after each run")
    add(
        "--from",
        dest="saved",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="run nothing, and print these; a case in a later file replaces it in an earlier one",
    )
    add("--markdown", action="store_true", help="print Markdown tables")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the cpu-* rows")
    add("--build", action="store_true", help="only build the drivers")
    add("--hold", action="store_true", help="start each cluster, print the commands, and wait")
    add("--lint", action="store_true", help="run clippy and go vet on the drivers")
    return parser


def compare(args: argparse.Namespace) -> int:
    if args.lint:
        build.lint()
        return 0
    given = {f.name: value for f in fields(Timing) if (value := getattr(args, f.name)) is not None}
    timing = replace(QUICK if args.quick else FULL, **given)
    if not (timing.repeats > 0 and timing.seconds > 0 and all(v >= 0 for v in given.values())):
        raise UsageError("--repeats and --seconds must be above 0, and no time below 0")
    names = choose("row", args.rows, [row.name for row in ROWS])
    peers = choose("peer", args.peers, PEER_NAMES)
    rows = [row for row in ROWS if row.name in names]
    cases = list({case: None for row in rows for case in row.cases if case.peer.name in peers})
    if args.before:
        cases = with_before(cases, args.before)
    charted = [row for row in rows if row.name.startswith("cpu-")]
    if args.chart and not charted:
        raise UsageError("--chart needs a cpu-* row")

    duration = f"{len(cases)} cases, about {estimate(cases, timing) / 60:.0f} minutes after builds"
    if args.list:
        print(*(f"{row.name:<26}{row.title}" for row in rows), duration, sep="\n")
        return 0
    if args.saved:
        runs = {key: its_runs for path in args.saved for key, its_runs in load(path, rows).items()}
    else:
        progress(duration)
        comparison = Comparison(cases, timing, shlex.split(args.kring), args.before)
        if args.hold:
            comparison.hold()
        if args.build or args.hold:
            return 0
        runs = measure(comparison, args.json, asdict(timing) | {"kring_flags": args.kring})

    tables = (report.markdown if args.markdown else report.text)(rows, runs)
    print(*tables, *report.changes(rows, runs, args.markdown), sep="\n")
    if args.chart:
        args.chart.write_text(chart(charted, runs))
    return any("error" in run for case in cases for run in runs.get(case.key, []))


def choose(kind: str, patterns: str, names: Sequence[str]) -> list[str]:
    chosen = []
    for pattern in patterns.split(","):
        if not (matches := [name for name in names if fnmatch(name, pattern.strip())]):
            raise UsageError(f"no {kind} matches {pattern!r}; there are {', '.join(names)}")
        chosen += matches
    return chosen


def with_before(cases: Sequence[Case], driver: Path) -> list[Case]:
    if not (driver.is_file() and os.access(driver, os.X_OK)):
        raise UsageError(f"--before needs a program, and {driver} is not one")
    if not any(case.peer == KRING for case in cases):
        raise UsageError("--before needs kring among --peers")
    return [it for case in cases for it in ([case, case.before] if case.peer == KRING else [case])]


def measure(
    comparison: Comparison, path: Path | None, method: dict[str, object]
) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = {}
    saved = {"machine": machine(), "method": method, "runs": runs}

    def record(case: Case, run: Run) -> None:
        runs.setdefault(case.key, []).append(run)
        if path:
            draft = path.with_name(path.name + ".part")
            draft.write_text(json.dumps(saved, indent=1) + "\n")
            draft.replace(path)

    comparison.measure(record)
    return runs


def load(path: Path, rows: Sequence[Row]) -> dict[str, list[Run]]:
    try:
        runs = dict(json.loads(path.read_bytes())["runs"])
        for row in rows:
            row.ratio(runs)
    except (ValueError, LookupError, TypeError, ArithmeticError) as error:
        raise UsageError(f"{path} was not written by --json: {error!r}") from error
    return runs


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    return (
        f"{cores} cores of {model[1] if model else platform.machine()}, Linux {platform.release()}"
    )


if __name__ == "__main__":
    try:
        sys.exit(compare(parser().parse_args()))
    except (UsageError, BrokerError, OSError, subprocess.CalledProcessError) as error:
        progress(f"scripts/compare: {error}")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
