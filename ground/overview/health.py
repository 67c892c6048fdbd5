"""How each model has been doing: unknown, novel and confidence, over time and in the mean."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import PercentFormatter

from orbayes.ground.overview.captures import Capture
from orbayes.ground.overview.mission import Mission
from orbayes.ground.report.figures import SERIES_COLOURS
from orbayes.ground.report.page import Picture, Table, picture
from orbayes.ground.report.tables import percent
from orbayes.ground.report.timeline import draw_events, timeline
from orbayes.shared.formats.description import LandClass

MEASURES = ("unknown", "novel", "confidence")
_DAY = 86_400  # matplotlib counts days from 1970


def date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"


def mean(flown: Sequence[tuple[float, Capture]], measure: str) -> float | None:
    values = [value for _, capture in flown if (value := getattr(capture, measure)) is not None]
    return float(np.mean(values)) if values else None


def model_table(mission: Mission) -> Table:
    rows: list[Sequence[str | LandClass]] = []
    for (model, own), colour in zip(mission.by_model.items(), cycle(SERIES_COLOURS)):
        means = (percent(mean(own, measure)) for measure in MEASURES)
        rows.append((LandClass(0, model, colour), f"{len(own):,}", *means, date(own[0][0]), date(own[-1][0])))
    return Table(("Model", "Products", *map(str.title, MEASURES), "First", "Last"), rows[::-1])


def health_pictures(mission: Mission) -> list[Picture]:
    """The chart for a wide screen, and for a narrow one."""
    uploads = [time / _DAY for time in mission.uploads]

    def draw_marks(axes: Axes) -> None:
        marks = {
            "warning": [time for time, _ in mission.warnings],
            "capture": [entry.time for entry in mission.entries],
            "model up": mission.uploads,
            "plan up": [time for time, event in mission.log if event.kind == "plan-accepted"],
            "alert": [entry.time for entry in mission.entries if entry.alerts],
        }
        draw_events(axes, marks, _DAY)
        first, last = np.percentile(np.concatenate(list(marks.values())), [0, 100]) / _DAY
        margin = max(0.02 * (last - first), 10 / _DAY)
        axes.set_xlim(first - margin, last + margin)
        axes.xaxis.set_major_locator(ticks := AutoDateLocator(UTC, minticks=2, maxticks=7))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(ticks, UTC))

    def draw_measure(measure: str, axes: Axes) -> None:
        for own in mission.by_model.values():
            points = np.array([(time / _DAY, getattr(capture, measure)) for time, capture in own], float)
            axes.plot(*points.T, "o", markersize=5 if len(mission.entries) < 200 else 2.5, clip_on=False)
        low, high = axes.get_ylim()
        limits = (np.clip(low, 0, 0.9), 1) if measure == "confidence" else (0, np.clip(high, 0.1, 1))
        axes.vlines(uploads, *limits, color="#94a3b8", linestyle="--", linewidth=1)
        axes.set(ylabel=measure.title(), ylim=limits)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))

    figure = timeline([draw_marks, *(partial(draw_measure, measure) for measure in MEASURES)], "UTC")
    caption = "A dot is a capture, in its model's colour. Dashed lines mark uploads of models."
    figure.set_layout_engine(None)  # fitting the margins would take a sixth of a rerun

    def drawn(inches: float) -> Picture:
        figure.set_figwidth(inches)
        figure.subplots_adjust(0.8 / inches, 0.085, 1 - 0.2 / inches, 0.985, hspace=0.14)
        return picture(figure, "Over time", caption, wide=inches > 5)

    return [drawn(11), drawn(4.2)]
