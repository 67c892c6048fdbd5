"""The probability that each pixel's class changed between two dates."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orbayes.flight import smooth
from orbayes.ground.labels.class_names import find_class
from orbayes.ground.maps.areas import pixel_areas
from orbayes.ground.maps.dates import Date, Probabilities, open_date
from orbayes.ground.maps.record import Record
from orbayes.ground.maps.writing import MapFiles, whole_raster, write_layer
from orbayes.ground.scenes import Grid
from orbayes.ground.scenes.overlap import nearest
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import LandClass
from orbayes.shared.navigation.track import parse_time

DEFAULT_PRIOR = 0.1
MAX_PIXELS = 2**27  # a Sentinel-2 tile at 10 m
_DOUBT = 1 / 62  # half a step of a product's confidence: no classifier is surer of a pixel than this allows
# Distances of unchanged pixels. Without the ceiling, a flood over the whole scene would pass for noise.
_LEAST_NOISE, _MOST_NOISE = 0.05, 0.15
_OUTLIERS = 0.01  # misplaced or misjudged pixels, which bound how sure one pixel alone can be
_TILE = 512


@dataclass(frozen=True)
class Transition:
    """Changed pixels that were one class and are another.

    `after` is None for those that changed with their neighbours but kept their most probable class.
    `hectares` is None if the dates are not placed.
    """

    before: LandClass
    after: LandClass | None
    pixels: int
    hectares: float | None


@dataclass(frozen=True, eq=False)
class Change:
    """What `map_change` found.

    Attributes
    ----------
    probability
        Of change, on the first date's grid. NaN where either date is unknown, ignored or has no data.
    compared_pixels
        Those that are not NaN.
    transitions
        Of the pixels whose probability is above one half, the largest first.
    """

    probability: NDArray[np.float32]
    compared_pixels: int
    transitions: tuple[Transition, ...]
    warnings: tuple[str, ...]

    @property
    def changed_pixels(self) -> int:
        return sum(transition.pixels for transition in self.transitions)

    def as_json(self) -> dict[str, Any]:
        """The counts and transitions, as ``--json`` prints them."""
        return {
            "pixels": self.probability.size,
            "compared_pixels": self.compared_pixels,
            "changed_pixels": self.changed_pixels,
            "changed_share": self.changed_pixels / self.compared_pixels if self.compared_pixels else None,
            "transitions": [asdict(transition) for transition in self.transitions],
            "warnings": list(self.warnings),
        }


def map_change(
    before: str | PathLike,
    after: str | PathLike,
    out: str | PathLike,
    *,
    prior: float = DEFAULT_PRIOR,
    ignore: Sequence[str | int] = (),
    overwrite: bool = False,
) -> Change:
    """Write the probability that each pixel's class changed, smoothed by the belief update.

    Parameters
    ----------
    before, after
        Downlink products or probability files, with the same classes. If they lie on different grids,
        each pixel of `before` is compared with the nearest of `after`.
    out, overwrite
        A ``.tif`` or ``.npy`` file, and whether to replace one that is there.
    prior
        The probability of change before either date is seen, between 0 and 1. Lower calls less change.
    ignore
        Names or ids of classes, such as cloud, that hide the ground and so count as unknown.

    Raises
    ------
    OrbayesError
        If the dates cannot be read or compared, or `out` exists.
    """
    if not 0 < prior < 1:
        raise OrbayesError(f"The prior is {prior}. Give a probability between 0 and 1, such as 0.05.")
    MapFiles(Path(out)).check([Path(before), Path(after)], overwrite=overwrite)
    first, second = open_date(Path(before)), open_date(Path(after))
    grid, warnings = first.grid, _check_comparable(first, second)
    hidden = [find_class(name, first.classes, "ignore") for name in ignore]
    distances, tops = np.empty(grid.shape, np.float32), np.empty((2, *grid.shape), np.uint8)
    coincide = grid.coincides(second.grid)
    for window in grid.windows(_TILE, _TILE):
        pair = (
            first.read(window),
            second.read(window) if coincide else nearest(second.read, second.grid, grid, window, np.nan),
        )
        tops[:, *window] = [date.argmax(axis=-1) for date in pair]
        distances[window] = np.where(np.isin(tops[:, *window], hidden).any(axis=0), np.nan, _distance(*pair))
    noise = _noise(distances)
    if noise > _MOST_NOISE:
        warnings.append(
            "The dates disagree over more than a quarter of the scene. Unless that much changed, the model "
            "does not fit one of them, or clouds were not marked unknown."
        )
    unsmoothed = _posterior(distances, min(max(noise, _LEAST_NOISE), _MOST_NOISE), prior)
    probability = smooth(np.stack([1 - unsmoothed, unsmoothed], axis=-1))[..., 1].copy()
    compared = int(np.isfinite(probability).sum())
    if not compared:
        warnings.append("No pixel is known on both dates, so nothing was compared.")
    with whole_raster(Path(out), overwrite=overwrite) as draft:
        write_layer(draft, grid, Record("change", first.model, first.classes), probability.__getitem__)
    return Change(probability, compared, _transitions(probability > 0.5, tops, first), tuple(warnings))


def _distance(before: Probabilities, after: Probabilities) -> NDArray[np.float32]:
    """Hellinger's: 0 for the same probabilities, however unsure, and 1 for no class in common."""
    before, after = ((1 - _DOUBT) * date + _DOUBT / date.shape[-1] for date in (before, after))
    return np.sqrt(np.maximum(1 - np.sqrt(before * after).sum(axis=-1), 0))


def _noise(distances: NDArray[np.float32]) -> float:
    """The mean of an exponential with the same upper quartile: most of a scene does not change."""
    return float(np.nanquantile(distances, 0.75) / np.log(4)) if np.isfinite(distances).any() else 0.0


def _posterior(distances: NDArray[np.float32], noise: float, prior: float) -> NDArray[np.float32]:
    """Bayes' rule. A changed pixel's distance is uniform, and an unchanged one's is mostly exponential."""
    unchanged = (1 - _OUTLIERS) * np.exp(-distances / noise) / noise + _OUTLIERS
    return prior / (prior + (1 - prior) * unchanged)


def _transitions(changed: NDArray[np.bool_], tops: NDArray[np.uint8], date: Date) -> tuple[Transition, ...]:
    classes, areas = date.classes, pixel_areas(date.grid)
    pairs = tops[0][changed].astype(np.intp) * len(classes) + tops[1][changed]
    pixels = np.bincount(pairs)
    windows = date.grid.windows(_TILE, date.grid.columns)
    metres = np.bincount(pairs, np.concatenate([areas(w)[changed[w]] for w in windows])) if areas else None
    transitions = []
    for pair in sorted(np.flatnonzero(pixels), key=lambda pair: -pixels[pair]):
        was, now = divmod(int(pair), len(classes))
        hectares = None if metres is None else float(metres[pair]) / 1e4
        transitions.append(
            Transition(classes[was], None if was == now else classes[now], int(pixels[pair]), hectares)
        )
    return tuple(transitions)


def _check_comparable(first: Date, second: Date) -> list[str]:
    """Refuse dates that cannot be compared, and return warnings about those that perhaps should not be."""
    if [(c.id, c.name) for c in first.classes] != [(c.id, c.name) for c in second.classes]:
        raise OrbayesError(
            f"{first.path} and {second.path} have different classes. Classify both dates with one model."
        )
    if first.grid.rows * first.grid.columns > MAX_PIXELS:
        raise OrbayesError(f"{first.path} has more than {MAX_PIXELS:,} pixels. Compare it tile by tile.")
    warnings = [*first.warnings, *second.warnings]
    if not (first.grid.is_placed and second.grid.is_placed):
        if first.grid.shape != second.grid.shape or _lie_apart(first.grid, second.grid):
            raise OrbayesError(
                f"{first.path} is {first.grid}, and {second.path} is {second.grid}; "
                "their pixels do not match. Put both dates on a map grid first."
            )
        warnings.append("The dates are not both placed, so they are compared pixel by pixel.")
    if first.model != second.model:
        warnings.append("Different models made the two dates, and where they disagree will look like change.")
    if first.target and second.target and first.target.casefold() != second.target.casefold():
        warnings.append(f"The targets differ: {first.target!r} and {second.target!r}.")
    if _is_later(first.time, second.time):
        warnings.append(f"{first.path} was taken after {second.path}, so the transitions run backwards.")
    return warnings


def _lie_apart(first: Grid, second: Grid) -> bool:
    return bool(first.gcps and second.gcps) and first.control_points != second.control_points


def _is_later(first: str | None, second: str | None) -> bool:
    try:
        return parse_time(first or "") > parse_time(second or "")
    except ValueError:
        return False
