"""The payload's energy, modelled from a scenario's powers and the time that each part was at work."""

from dataclasses import dataclass

import numpy as np

from orbayes.hil.mission.record import MissionRecord
from orbayes.hil.scenario.setup import Energy


@dataclass(frozen=True)
class EnergyUse:
    """Joules: each part's over the mission, and the total of the worst period, which begins at `start`."""

    parts: dict[str, float]
    worst: float
    start: float


def energy_use(energy: Energy, record: MissionRecord) -> EnergyUse:
    spans = {
        "idle": [(0.0, record.end)],
        "computing": [(work.start, work.start + work.seconds) for work in record.work],
        "transmitting": [(sent.start, sent.end) for sent in record.downlink],
    }
    edges = np.append(np.arange(0, record.end or 1, energy.per or record.end or 1), record.end)
    used = {part: getattr(energy, part) * np.diff(_busy_before(edges, spans[part])) for part in spans}
    totals = np.sum(list(used.values()), axis=0)
    parts = {part: float(joules.sum()) for part, joules in used.items()}
    return EnergyUse(parts, float(totals.max()), float(edges[totals.argmax()]))


def format_energy(joules: float) -> str:
    return f"{joules / 3600:.4g} Wh"


def _busy_before(times: np.ndarray, spans: list[tuple[float, float]]) -> np.ndarray:
    """The seconds within `spans`, which are in order and do not overlap, up to each of `times`."""
    corners = np.array([(0.0, 0.0), *spans])
    ends = np.cumsum(corners[:, 1] - corners[:, 0])
    return np.interp(times, corners.ravel(), np.column_stack([np.append(0, ends[:-1]), ends]).ravel())
