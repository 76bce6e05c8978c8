"""From the reports of runs to medians, and from medians to ratios."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .cases import KRING, Case

Run = dict[str, Any]
Runs = Mapping[str, Sequence[Run]]
Entries = dict[str, Sequence[Case] | str]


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
NOT_RUN, FAILED = "not run", "failed"


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    metric: Metric
    # By label: the cases of which the best counts, or why there are none. The first is the subject.
    entries: Mapping[str, Sequence[Case] | str]
    # Labels that are shown, but left out of the ratio.
    aside: tuple[str, ...] = ()

    @property
    def caption(self) -> str:
        return f"{self.title}, {self.metric.unit}"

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
                reason = f"{FAILED} ({errors[0]})"
        return min(figures, key=lambda f: self.metric.cost(f.median)) if figures else reason

    def ratio(self, runs: Runs) -> tuple[float, str] | None:
        """The subject's figure over that of the best of the others, and that one's label."""
        (_, subject), *others = self.cells(runs).items()
        rivals = {
            label: cell.median
            for label, cell in others
            if isinstance(cell, Figure) and label not in self.aside
        }
        if isinstance(subject, str) or not rivals:
            return None
        best = min(rivals, key=lambda label: self.metric.cost(rivals[label]))
        return (subject.median / rivals[best], best) if rivals[best] else None

    def now_and_before(self) -> list["Row"]:
        """A row for each of kring's cases, which sets it against the older driver."""
        return [
            Row(
                self.name,
                ", ".join(filter(None, [self.title, case.variant])),
                self.metric,
                {"now": [case], "before": [case.before]},
            )
            for case in self.cases
            if case.peer == KRING
        ]
