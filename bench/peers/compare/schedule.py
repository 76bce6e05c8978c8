"""The order of work: cluster by cluster, load by load, with a load's cases in turns."""

import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from .build import CACHE, build
from .cases import BEFORE, KRING, Case, Cluster, Load
from .clusters import Running, kafka, mock
from .drivers import Drivers
from .figures import Run
from .metrics import CPU, RATE
from .payload import write_payload
from .proxy import proxy

PAYLOAD = CACHE / "payload"
# Seconds that a run may take beyond its windows, and that it usually does.
PATIENCE, OVERHEAD = 30, 0.25
# The replies that a run waits for as it connects, and at the end of its windows.
EXTRA_REPLIES = 8


@dataclass(frozen=True)
class Timing:
    repeats: int
    seconds: float
    warmup: float
    java_warmup: float
    broker_warmup: float


@dataclass(frozen=True)
class Step:
    """Cases that run at the same moment."""

    cases: Sequence[Case]
    warmup: float
    seconds: float
    measured: bool = False

    @property
    def round_trip_ms(self) -> int:
        """A warm-up has none, so that it holds more requests."""
        return self.cases[0].load.round_trip_ms if self.measured else 0

    @property
    def usual_seconds(self) -> float:
        replies = EXTRA_REPLIES * self.cases[0].load.reply_ms / 1000
        return self.warmup + self.seconds + OVERHEAD + replies


def by_cluster(cases: Sequence[Case]) -> dict[Cluster, list[Case]]:
    clusters = dict.fromkeys(case.load.cluster for case in cases)
    return {cluster: [c for c in cases if c.load.cluster == cluster] for cluster in clusters}


def steps(cases: Sequence[Case], timing: Timing) -> Iterator[Step]:
    """For the cases of one cluster."""
    loads: dict[Load, list[Case]] = {}
    for case in cases:
        loads.setdefault(case.load, []).append(case)
    warm_modes, last_kind = set(), None
    # Many partitions slow the broker for good, so they come last.
    for load in sorted(loads, key=lambda load: load.all_partitions > 100):
        turns = loads[load]
        java = [case for case in turns if case.peer.driver == "java"][:1]
        # One client's transactions are too few to get the broker's code compiled.
        crowd = turns if load.mode == "txn" else java or turns[:1]
        kind = replace(load, name="", round_trip_ms=0, stretch=1)
        if timing.broker_warmup and not load.cluster.mock and load.mode not in warm_modes:
            warm_modes.add(load.mode)
            yield Step(crowd, 0, timing.broker_warmup * (4 if load.cluster.brokers > 1 else 1))
        elif timing.java_warmup and (java or load.offsets) and kind != last_kind:
            yield Step(crowd, 0, timing.java_warmup)
        last_kind = kind
        windows = timing.warmup * load.stretch, timing.seconds * load.stretch
        groups = [turns] if load.at_once else [[case] for case in turns]
        for repeat in range(timing.repeats):
            first = repeat * len(groups) // timing.repeats
            for group in groups[first:] + groups[:first]:
                yield Step(group, *windows, measured=True)


def estimate(cases: Sequence[Case], timing: Timing) -> float:
    """In seconds, without builds."""
    total = 0.0
    for cluster, its_cases in by_cluster(cases).items():
        total += 0 if cluster.mock else 8 + 6 * cluster.brokers
        total += sum(step.usual_seconds for step in steps(its_cases, timing))
    return total


class Comparison:
    def __init__(
        self, cases: Sequence[Case], timing: Timing, kring_flags: Sequence[str], before: Path | None
    ) -> None:
        self._cases, self._timing, self._kring_flags = cases, timing, kring_flags
        needed = {case.peer.driver for case in cases if case.peer != BEFORE}
        needed |= {"mock" for case in cases if case.load.cluster.mock}
        needed |= {"proxy" for case in cases if case.load.round_trip_ms}
        commands = {driver: build(driver) for driver in sorted(needed)}
        if before:
            commands[BEFORE.driver] = [str(before.resolve())]
        self._drivers = Drivers(commands)
        write_payload(PAYLOAD)

    def measure(self, record: Callable[[Case, Run], None]) -> None:
        try:
            for running, cases in self._clusters():
                for step in steps(cases, self._timing):
                    for case, run in self._take(running, step):
                        progress(f"{'' if step.measured else 'warm-up: '}{case.key}: {brief(run)}")
                        if step.measured:
                            record(case, run)
        finally:
            self._drivers.close()

    def hold(self) -> None:
        """Leaves the running of the drivers to the user, who may want a profiler around them."""
        for running, cases in self._clusters():
            for round_trip_ms in sorted({case.load.round_trip_ms for case in cases}):
                running.set_round_trip(round_trip_ms)
                for case in cases:
                    if case.load.round_trip_ms == round_trip_ms:
                        self._print_command(running, case)
                progress(f"{running.cluster.name} serves these until you press Enter")
                sys.stdin.readline()

    def _print_command(self, running: Running, case: Case) -> None:
        running.prepare(case)
        step = Step([case], self._timing.warmup, self._timing.seconds)
        command = [*self._drivers.command(case), *self._arguments(running, case, step)]
        print(f"# {case.key}", shlex.join(command), sep="\n", flush=True)

    def _clusters(self) -> Iterator[tuple[Running, list[Case]]]:
        for cluster, cases in by_cluster(self._cases).items():
            progress(f"starting {cluster.name}")
            commands, link = self._drivers.commands, None
            with ExitStack() as stack:
                if any(case.load.round_trip_ms for case in cases):
                    link = stack.enter_context(proxy(commands["proxy"], cluster.brokers))
                if cluster.mock:
                    yield stack.enter_context(mock(cluster, cases, commands["mock"])), cases
                else:
                    yield stack.enter_context(kafka(cluster, cases, link)), cases

    def _take(self, running: Running, step: Step) -> list[tuple[Case, Run]]:
        for case in step.cases:
            running.prepare(case)
        running.set_round_trip(step.round_trip_ms)
        with ThreadPoolExecutor(len(step.cases)) as pool:
            return list(pool.map(lambda case: (case, self._run(running, case, step)), step.cases))

    def _run(self, running: Running, case: Case, step: Step) -> Run:
        arguments = self._arguments(running, case, step)
        # Commit markers take offsets too.
        countable = case.load.mode != "txn" and "--txn-records" not in arguments
        before = running.written(case) if countable else None
        # Java repeats its warm-up, up to eight times, while its compiler is busy.
        timeout = 8 * step.warmup + step.seconds + PATIENCE
        run = self._drivers.run(case, arguments, timeout)
        if "error" in run:
            return run
        if before is not None and (after := running.written(case)) is not None:
            claimed = run["records"] + run["warmup_records"]
            if after - before != claimed:
                return {"error": f"it counted {claimed} records, and the broker {after - before}"}
        return run if run["records"] else {"error": "the window held no record"}

    def _arguments(self, running: Running, case: Case, step: Step) -> list[str]:
        options = case.options() | running.options(case)
        options |= {"--payload": PAYLOAD.as_posix(), "--warmup": str(step.warmup)}
        options |= {"--seconds": str(step.seconds)}
        extra = self._kring_flags if case.peer in (KRING, BEFORE) else []
        options = {flag: value for flag, value in options.items() if flag not in extra}
        pairs = [*options.items(), *(("-X", setting) for setting in case.properties)]
        return [*(word for pair in pairs for word in pair if word), *case.peer.flags, *extra]


def brief(run: Run) -> str:
    if "error" in run:
        return f"FAILED: {run['error']}"
    latency = (
        f", p50 {run['p50_us']:,.1f} us, p99 {run['p99_us']:,.1f} us" if "p50_us" in run else ""
    )
    peak = run.get("peak_budget_bytes")
    budget = f", up to {peak / 2**20:.0f} MiB of the budget" if peak else ""
    return f"{RATE.of(run):,.0f} records/s, {CPU.of(run):,.0f} ns each{latency}{budget}"


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
