"""The figures as text for a terminal, or as Markdown tables."""

from collections.abc import Iterator, Sequence

from .cases import PEERS
from .figures import FAILED, Cell, Row, Runs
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


def ratio(row: Row, runs: Runs) -> str:
    found = row.ratio(runs)
    return f"{found[0]:.2f}x ({found[1]})" if found else ""


def sections(chosen: Sequence[Row]) -> Iterator[tuple[str, list[Row]]]:
    for heading, rows in SECTIONS.items():
        if wanted := [row for row in rows if row in chosen]:
            yield heading, wanted


def text(chosen: Sequence[Row], runs: Runs) -> Iterator[str]:
    for heading, rows in sections(chosen):
        yield f"\n== {heading}: median (lowest–highest)"
        for row in rows:
            yield f"\n{row.caption} [{row.name}]"
            for label, cell in row.cells(runs).items():
                yield f"  {label:<18}{describe(cell)}"
            if against := ratio(row, runs):
                yield f"  -> {against}"


def markdown(chosen: Sequence[Row], runs: Runs) -> Iterator[str]:
    names = {peer.name for peer in PEERS}
    for heading, rows in sections(chosen):
        by_peer = all(names.issuperset(row.entries) for row in rows)
        yield from [f"### {heading}", "", *(peer_table if by_peer else list_table)(rows, runs), ""]
        failures = {
            f"- {label}: {plain(cell)}": None
            for row in rows
            for label, cell in row.cells(runs).items()
            if isinstance(cell, str) and cell.startswith(FAILED)
        }
        yield from [*failures, ""] if failures else []


def changes(chosen: Sequence[Row], runs: Runs, as_markdown: bool) -> Iterator[str]:
    """Nothing, unless an older driver has run."""
    pairs = [pair for row in chosen for pair in row.now_and_before()]
    heading, columns = "kring now and before", ["Row", "", "Now", "Before", "Now / before"]
    table = [change(pair, runs) for pair in pairs if all(case.key in runs for case in pair.cases)]
    if table and as_markdown:
        yield from [f"### {heading}", "", *header(columns), *map(line, table)]
    elif table:
        yield from [f"\n== {heading}: median (lowest–highest)\n", *aligned([columns, *table])]


def change(pair: Row, runs: Runs) -> list[str]:
    found = pair.ratio(runs)
    figures = map(short, pair.cells(runs).values())
    return [pair.name, pair.caption, *figures, f"{found[0]:.2f}x" if found else ""]


def aligned(table: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        yield "  ".join(map(str.ljust, cells, widths)).rstrip()


def peer_table(rows: Sequence[Row], runs: Runs) -> Iterator[str]:
    """A column for each client that takes part."""
    names = [n for n in rows[0].entries if not all(isinstance(r.entries[n], str) for r in rows)]
    yield from header(["", *names, "Ratio to the best peer"])
    for row in rows:
        cells = row.cells(runs)
        yield line([row.caption, *(short(cells[name]) for name in names), ratio(row, runs)])


def list_table(rows: Sequence[Row], runs: Runs) -> Iterator[str]:
    yield from header(["", "Median (lowest–highest)", "Ratio of the first to the best other"])
    for row in rows:
        figures = "; ".join(f"{label}: {short(cell)}" for label, cell in row.cells(runs).items())
        yield line([row.caption, figures, ratio(row, runs)])


def short(cell: Cell) -> str:
    """Leaves out the reason why there is no figure."""
    return cell.partition(" (")[0] if isinstance(cell, str) else describe(cell)


def header(columns: Sequence[str]) -> list[str]:
    return [line(columns), "|---" * len(columns) + "|"]


def line(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def plain(words: str) -> str:
    """Keeps a driver's error message from being read as markup."""
    return "".join("\\" + c if c in "\\`*_[]<>|&" else c for c in words)
