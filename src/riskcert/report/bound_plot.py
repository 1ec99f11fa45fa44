"""A log-log plot of bounds against the sample size."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from riskcert.errors import InputError
from riskcert.theory import Comparison, Kind


def comparison_figure(comparisons: Sequence[Comparison], caption: str = "") -> Figure:
    """One panel a quantity. Bounds are solid; shapes are dotted and say that they are not bounds."""
    figure = Figure(figsize=(10, 0.4 + 4 * len(comparisons)), layout="constrained")
    figure.suptitle(caption, fontsize="medium", wrap=True)
    panels = figure.subplots(len(comparisons), squeeze=False)[:, 0]
    for panel, comparison in zip(panels, comparisons, strict=True):
        sizes = [float(n) for n in comparison.sizes]
        panel.set(xscale="log", yscale="log", xlabel="sample size n", ylabel=comparison.quantity.value)
        panel.set_xlim(min(sizes), max(sizes))
        for place, (label, bounds) in enumerate(comparison.bounds.items()):
            heights = _drawable(bound.value for bound in bounds)
            off_scale = " (0 or infinite throughout)" if all(map(math.isnan, heights)) else ""
            # Later lines are thinner, so that bounds which coincide both show.
            panel.plot(sizes, heights, label=label + off_scale, linewidth=1 + 3.5 * 0.6**place)
        for label, shapes in comparison.shapes.items():
            panel.plot(sizes, _drawable(s.shape for s in shapes), ":", label=f"{label} ({Kind.SHAPE})")
        panel.grid(alpha=0.3)
        panel.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    return figure


def save_comparison_plot(comparisons: Sequence[Comparison], path: Path, caption: str = "") -> None:
    """Write the plot in the format that the path's suffix names."""
    if path.suffix.lower().removeprefix(".") not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"--plot {path} names no image format: end it in .png, .svg or .pdf.")
    comparison_figure(comparisons, caption).savefig(path, dpi=130)


def _drawable(heights: Iterable[float]) -> list[float]:
    return [height if 0 < height < math.inf else math.nan for height in heights]
