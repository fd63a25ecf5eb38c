"""Plots cost against the size of the history."""

from pathlib import Path

from matplotlib.figure import Figure


def plot(series: dict[str, list[float]], file: Path) -> None:
    """Save an image with a panel for each series but the first, which is their horizontal axis."""
    (x_label, sizes), *costs = series.items()
    figure = Figure(figsize=(3.2 * len(costs), 2.8), layout="constrained")
    for panel, (title, values) in zip(figure.subplots(1, len(costs)), costs, strict=True):
        panel.plot(sizes, values, marker="o")
        panel.set(title=title, xlabel=x_label, xlim=(0, None), ylim=(0, 1.15 * max(values)))
        panel.grid(alpha=0.3)
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(file, dpi=100)
