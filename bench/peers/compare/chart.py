"""CPU per record on real Kafka as an SVG, in colours that read on white and on black."""

from collections.abc import Iterator, Sequence
from html import escape

from .figures import Figure, Row, Runs
from .report import number

ACCENT, GREY = "#e8590c", "#768390"
PANEL, LABELS, LONGEST_BAR, LINE, HEADER = 420, 108, 250, 19, 34
COLUMNS = 2


def chart(rows: Sequence[Row], runs: Runs) -> str:
    panel_height = HEADER + LINE * max(len(row.entries) for row in rows)
    width, height = PANEL * COLUMNS, HEADER + panel_height * -(-len(rows) // COLUMNS)
    title = "CPU per record on Apache Kafka, in nanoseconds: lower is better"
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    look = f'fill="{GREY}" font-family="system-ui, sans-serif" font-size="12"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {look}>',
        f"<title>{title}</title>",
        f'<text y="18" font-size="15" font-weight="600">{title}</text>',
    ]
    for place, row in enumerate(rows):
        x, y = place % COLUMNS * PANEL, HEADER + place // COLUMNS * panel_height
        parts += [f'<g transform="translate({x} {y})">', *panel(row, runs), "</g>"]
    return "\n".join([*parts, "</svg>", ""])


def panel(row: Row, runs: Runs) -> Iterator[str]:
    cells = row.cells(runs)
    medians = {label: cell.median for label, cell in cells.items() if isinstance(cell, Figure)}
    heading = escape(row.cases[0].load.name)
    yield f'<text x="{LABELS}" y="14" font-size="13" font-weight="600">{heading}</text>'
    ranked = sorted(cells, key=lambda label: medians.get(label, float("inf")))
    for place, label in enumerate(ranked):
        y = 22 + place * LINE
        if label in medians:
            length = LONGEST_BAR * medians[label] / max(medians.values())
            value = number(medians[label])
        else:
            length, value = 0, str(cells[label]).partition(" (")[0]
        style = f' fill="{ACCENT}" font-weight="600"' if label == "kring" else ""
        yield (
            f'<g{style}><text x="{LABELS - 8}" y="{y + 11}" text-anchor="end">{label}</text>'
            f'<rect x="{LABELS}" y="{y}" width="{length:.1f}" height="14" rx="2"/>'
            f'<text x="{LABELS + length + 6:.1f}" y="{y + 11}">{value}</text></g>'
        )
