"""The figures as text for a terminal, or as Markdown tables."""

from collections.abc import Iterator, Sequence

from .cases import PEERS
from .figures import Cell, Row, Runs
from .rows import SECTIONS


def number(value: float) -> str:
    if value >= 1e6:
        return f"{value / 1e6:.2f}M"
    if value >= 1e5:
        return f"{value / 1e3:.0f}k"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def describe(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    spread = f"{number(cell.median)} ({number(min(cell.values))}–{number(max(cell.values))})"
    failures = f"{cell.failures} of {cell.failures + len(cell.values)} runs failed"
    return ", ".join(filter(None, [spread, cell.variant, failures if cell.failures else ""]))


def sections(chosen: Sequence[Row]) -> Iterator[tuple[str, list[Row]]]:
    for heading, rows in SECTIONS.items():
        if wanted := [row for row in rows if row in chosen]:
            yield heading, wanted


def text(chosen: Sequence[Row], runs: Runs) -> Iterator[str]:
    for heading, rows in sections(chosen):
        yield f"\n== {heading}: median (lowest–highest)"
        for row in rows:
            yield f"\n{row.title}, {row.metric.unit} [{row.name}]"
            for label, cell in row.cells(runs).items():
                yield f"  {label:<18}{describe(cell)}"
            for goal, outcome in row.verdicts(runs):
                yield f"  -> {goal}; {outcome}"


def markdown(chosen: Sequence[Row], runs: Runs) -> Iterator[str]:
    names = [peer.name for peer in PEERS]
    for heading, rows in sections(chosen):
        by_peer = all(list(row.entries) == names for row in rows)
        columns = ["", *(names if by_peer else ["Median (lowest–highest)"]), "Target", "Result"]
        yield from [f"### {heading}", "", line(columns), "|---" * len(columns) + "|"]
        notes: dict[str, None] = {}
        for row in rows:
            cells = row.cells(runs)
            figures = [describe(cell) for cell in cells.values()]
            for column, (label, cell) in enumerate(cells.items()):
                if isinstance(cell, str) and " (" in cell:
                    figures[column] = cell.partition(" (")[0]
                    notes[f"- {label}: {plain(cell)}"] = None
            if not by_peer:
                figures = ["; ".join(map(": ".join, zip(cells, figures, strict=True)))]
            verdicts = row.verdicts(runs)
            goals, outcomes = ("; ".join(pair[side] for pair in verdicts) for side in (0, 1))
            yield line([f"{row.title}, {row.metric.unit}", *figures, goals, outcomes])
        yield from ["", *notes, ""] if notes else [""]


def line(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def plain(words: str) -> str:
    """Keeps a driver's error message from being read as markup."""
    return "".join("\\" + c if c in "\\`*_[]<>|&" else c for c in words)
