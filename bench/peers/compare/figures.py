"""From the reports of runs to medians, and from medians to verdicts."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .cases import Case

Run = dict[str, Any]
Runs = Mapping[str, Sequence[Run]]


@dataclass(frozen=True)
class Metric:
    unit: str
    of: Callable[[Run], float]
    higher_is_better: bool = False

    def cost(self, value: float) -> float:
        return 1 / value if self.higher_is_better else value


@dataclass(frozen=True)
class Figure:
    values: Sequence[float]
    failures: int
    variant: str

    @property
    def median(self) -> float:
        return statistics.median(self.values)


# A figure, or the reason why there is none.
Cell = Figure | str
NOT_RUN = "not run"


@dataclass(frozen=True)
class Factor:
    """The subject's cost is this many times below that of the best of the others."""

    times: float
    # All the others, if none is named.
    rivals: tuple[str, ...] = ()
    # Words for those that are named.
    whom: str = ""


@dataclass(frozen=True)
class Within:
    """The subject's cost is at most this many times the other's."""

    times: float


@dataclass(frozen=True)
class Limit:
    most: float


@dataclass(frozen=True)
class Gap:
    """No target: the subject's figure less the other's."""


Target = Factor | Within | Limit | Gap


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    metric: Metric
    # By label: the cases of which the best counts, or why there are none. The first is the subject.
    entries: Mapping[str, Sequence[Case] | str]
    targets: Sequence[Target] = ()

    @property
    def cases(self) -> list[Case]:
        entries = self.entries.values()
        return [case for entry in entries if not isinstance(entry, str) for case in entry]

    def cells(self, runs: Runs) -> dict[str, Cell]:
        return {
            label: f"n/a ({entry})" if isinstance(entry, str) else self._best(entry, runs)
            for label, entry in self.entries.items()
        }

    def _best(self, cases: Sequence[Case], runs: Runs) -> Cell:
        figures, reason = [], NOT_RUN
        for case in cases:
            reports = runs.get(case.key, [])
            errors = [run["error"] for run in reports if "error" in run]
            values = [self.metric.of(run) for run in reports if "error" not in run]
            if values:
                figures.append(Figure(values, len(errors), case.variant if cases[1:] else ""))
            elif errors:
                reason = f"failed ({errors[0]})"
        return min(figures, key=lambda f: self.metric.cost(f.median)) if figures else reason

    def verdicts(self, runs: Runs) -> list[tuple[str, str]]:
        """Each target in words, with its outcome."""
        cells = self.cells(runs)
        subject = cells.pop(next(iter(cells)))
        return [
            (self._goal(target), self._judge(target, subject, cells)) for target in self.targets
        ]

    def _goal(self, target: Target) -> str:
        higher = self.metric.higher_is_better
        match target:
            case Factor(times, _, whom):
                more, no_worse = ("more", "no less") if higher else ("less", "no more")
                margin = no_worse if times == 1 else f"{times:g}x {more}"
                return f"{margin} than {whom or 'any peer'}"
            case Within(times):
                return f"at least {1 / times:.0%}" if higher else f"at most {times:g}x"
            case Limit(most):
                return f"at most {most:g} {self.metric.unit}"
            case Gap():
                return "no target"

    def _judge(self, target: Target, subject: Cell, others: Mapping[str, Cell]) -> str:
        if isinstance(subject, str):
            return "no figure"
        if isinstance(target, Limit):
            return outcome(subject.median <= target.most, subject)
        named = target.rivals if isinstance(target, Factor) and target.rivals else tuple(others)
        able = [label for label in named if not isinstance(self.entries[label], str)]
        rivals = {label: cell.median for label in able if isinstance(cell := others[label], Figure)}
        if not rivals:
            return "nothing to compare with"
        best = min(rivals, key=lambda label: self.metric.cost(rivals[label]))
        lead = self.metric.cost(rivals[best]) / self.metric.cost(subject.median)
        share = subject.median / rivals[best]
        match target:
            case Factor(times):
                absent = ", ".join(label for label in able if label not in rivals)
                caveat = f" (without {absent})" if absent else ""
                return f"{outcome(lead >= times, subject)}: {lead:.2f}x against {best}{caveat}"
            case Within(times):
                return f"{outcome(lead * times >= 1, subject)}: {share:.2f}x"
            case Gap():
                return f"{subject.median - rivals[best]:+,.1f} {self.metric.unit}, {share:.2f}x"


def outcome(reached: bool, subject: Figure) -> str:
    return "met" if reached and not subject.failures else "MISSED"
