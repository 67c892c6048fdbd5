"""One chart of a mission: passes, events, CPU, memory, storage and bytes on a shared time axis."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from orbayes.ground.report.figures import SERIES_COLOURS
from orbayes.ground.report.page import Picture, picture
from orbayes.ground.report.timeline import RED, draw_events, timeline
from orbayes.hil.mission.record import MissionRecord
from orbayes.hil.scenario.setup import Setup

_BLUE, _ORANGE, _TEAL, _PURPLE, _GREY = SERIES_COLOURS
_FAULTS = ("power-cut", "bit-flip", "lost-pass", "worker-kill")
_MOST_POINTS = 2000


def timeline_picture(setup: Setup, record: MissionRecord) -> Picture:
    end = max(record.end, 1.0)
    unit, unit_name = (3600, "Hours") if end > 4 * 3600 else (60, "Minutes") if end > 300 else (1, "Seconds")
    panels = [_draw_events, _draw_link, _draw_storage]
    if record.peak_resident:
        panels += [_draw_cpu, _draw_memory]

    figure = timeline(
        [partial(draw, setup=setup, record=record, unit=unit) for draw in panels],
        f"{unit_name} of simulated time",
    )
    for axes in figure.axes:
        for passes, colour in ((record.passes, "#dbeafe"), (record.lost_passes, "#fee2e2")):
            spans = [(contact.start / unit, (contact.end - contact.start) / unit) for contact in passes]
            axes.broken_barh(
                spans, (0, 1), color=colour, lw=0, zorder=0, transform=axes.get_xaxis_transform()
            )
    axes.set_xlim(-0.005 * end / unit, end / unit)
    caption = "Blue bands are passes." + " Red bands are contact that was lost." * bool(record.lost_passes)
    return picture(figure, "Timeline", caption, wide=True)


def _draw_events(axes: Axes, setup: Setup, record: MissionRecord, unit: float) -> None:
    marks = {
        "fault": [action.time for action in record.actions if action.kind in _FAULTS],
        "product down": [delivery.time for delivery in record.deliveries.values()],
        "capture": [taken.time for taken in record.captures.values()],
        "model up": [seen.time for seen in record.events if seen.event.kind == "upload-accepted"],
        "plan up": [seen.time for seen in record.events if seen.event.kind == "plan-accepted"],
        "raw down": [delivery.time for delivery in record.fetched.values()],
        "alert down": [seen.time for seen in record.heard if seen.event.kind == "alert"],
    }
    draw_events(axes, marks, unit)


def _draw_link(axes: Axes, setup: Setup, record: MissionRecord, unit: float) -> None:
    times = np.linspace(0, record.end, _MOST_POINTS)
    for label, sent, colour in (("up", record.uplink, _ORANGE), ("down", record.downlink, _BLUE)):
        totals = np.cumsum([0, *(frame.size for frame in sent)])
        counts = np.searchsorted([frame.end for frame in sent], times, side="right")
        axes.step(times / unit, totals[counts] / 1000, where="post", color=colour, label=label)
    axes.set(ylabel="Radiated, kB", ylim=(0, None))


def _draw_storage(axes: Axes, setup: Setup, record: MissionRecord, unit: float) -> None:
    times, sizes = np.transpose([*record.storage, (record.end, record.storage[-1][1])])
    scale, name = (2**20, "MiB") if sizes.max() > 2**21 else (2**10, "KiB")
    axes.step(times / unit, sizes / scale, where="post", color=_TEAL)
    axes.set(ylabel=f"Stored, {name}", ylim=(0, None))


def _draw_cpu(axes: Axes, setup: Setup, record: MissionRecord, unit: float) -> None:
    times = [work.start / unit for work in record.work]
    seconds = [work.cpu_seconds or 0 for work in record.work]
    axes.vlines(times, 0, seconds, color=_PURPLE, linewidth=2, label="boot or map")
    axes.set(ylabel="CPU, s", ylim=(0, None))


def _draw_memory(axes: Axes, setup: Setup, record: MissionRecord, unit: float) -> None:
    times = np.array([*(work.start for work in record.work), record.end]) / unit
    for field, label, colour in (("data_bytes", "data", _PURPLE), ("peak_resident", "resident", _GREY)):
        sizes = [getattr(work, field) / 2**20 for work in (*record.work, *record.work[-1:])]
        axes.step(times[: len(sizes)], sizes, where="post", color=colour, label=label)
    if setup.computer.memory:
        axes.axhline(setup.computer.memory / 2**20, color=RED, linewidth=1, linestyle="--", label="cap")
    axes.set_ylabel("Memory, MiB")
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
