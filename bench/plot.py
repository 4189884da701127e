"""Draws docs/performance.svg from the first two tables of that page. It needs Matplotlib."""

import re
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).resolve().parent.parent / "docs"


def ratios() -> dict[str, float]:
    """Of a row with several, the first."""
    tables = re.findall(r"(?:^\|.*\n)+", (DOCS / "performance.md").read_text(), re.MULTILINE)[:2]
    rows = (line.split("|")[1:] for table in tables for line in table.splitlines()[2:])
    return {cells[0].strip().replace("`", ""): float(cells[3].split(";")[0]) for cells in rows}


def main() -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "muster", "font.size": 9})
    rows = ratios()
    figure, axes = pyplot.subplots(figsize=(8, 0.24 * len(rows) + 0.8), layout="constrained")
    colours = ["#2a7ab0" if ratio <= 1 else "#c8702a" for ratio in rows.values()]
    axes.bar_label(axes.barh(list(rows), list(rows.values()), color=colours), fmt="%.3g", padding=3)
    axes.axvline(1, color="grey", linewidth=0.8, zorder=0)
    axes.margins(x=0.08, y=0.01)
    axes.invert_yaxis()
    axes.set_xlabel("Muster's time over the fastest peer's")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
