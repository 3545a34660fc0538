"""The speed benchmark as a picture."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .workloads import WORKLOADS

COLOURS = {
    "zarramid": "#d55e00",
    "tensorstore": "#0072b2",
    "ome-zarr-py": "#555555",
    "ngff-zarr": "#8c8c8c",
    "ngio": "#c4c4c4",
}


def draw(seconds: dict[str, dict[str, float]], file: Path) -> None:
    """A bar for each workload and writer, on a linear scale."""
    figure = Figure(figsize=(8, 0.6 + 0.85 * len(seconds)), layout="constrained")
    axes = figure.subplots()
    for place, (writer, colour) in enumerate(COLOURS.items()):
        rows = {row: times[writer] for row, times in enumerate(seconds.values()) if writer in times}
        tops = [row + (place - 2) * 0.17 for row in rows]
        bars = axes.barh(tops, list(rows.values()), 0.16, color=colour, label=writer)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
    axes.set_yticks(range(len(seconds)), [f"{name}\n{WORKLOADS[name].summary}" for name in seconds])
    axes.invert_yaxis()
    axes.margins(x=0.06, y=0.01)
    axes.set_xlabel("Seconds; shorter is faster")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=len(COLOURS), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(file, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
