"""Panels on a shared axis of time, for simulated missions and real ones."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from orbayes.ground.report.figures import SERIES_COLOURS, style_axes

_BLUE, _ORANGE, _TEAL, _PURPLE, _GREY = SERIES_COLOURS
RED = "#dc2626"
_MARKS = {
    "fault": (RED, "x"),
    "warning": (RED, "x"),
    "product": (_BLUE, "v"),
    "capture": (_TEAL, "o"),
    "model": (_ORANGE, "^"),
    "plan": (_ORANGE, "s"),
    "raw": (_PURPLE, "v"),
    "alert": (RED, "*"),
}


def timeline(panels: Sequence[Callable[[Axes], None]], label: str) -> Figure:
    """One panel above the other, each drawn by its function. `label` names the axis."""
    figure = Figure((11, 1.0 + 1.25 * len(panels)), layout="constrained")
    for axes, draw in zip(figure.subplots(len(panels), sharex=True), panels, strict=True):
        style_axes(axes)
        axes.grid(False, axis="x")
        draw(axes)
        axes.yaxis.label.set(fontsize=9, color=_GREY)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9)
    axes.set_xlabel(label, fontsize=9, color=_GREY)
    figure.align_ylabels()
    return figure


def draw_events(axes: Axes, times: Mapping[str, Sequence[float]], unit: float) -> None:
    """A row for each kind of event that has happened. The first word of its name chooses its mark."""
    kinds = [kind for kind in times if times[kind]]
    for row, kind in enumerate(kinds):
        colour, marker = _MARKS[kind.split()[0]]
        axes.plot(np.divide(times[kind], unit), [row] * len(times[kind]), marker, color=colour, markersize=5)
    axes.set_yticks(range(len(kinds)), kinds)
    axes.set_ylim(-0.6, max(len(kinds), 1) - 0.4)
