"""What training starts from, whichever files it came from."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.labels.classes import UNLABELLED
from orbayes.ground.scenes.options import Merges
from orbayes.shared.formats.description import Description

if TYPE_CHECKING:  # training needs no GDAL
    from orbayes.ground.scenes import Grid
    from orbayes.ground.simulation.radiometry import Radiometry


@dataclass(frozen=True)
class Tile:
    """A whole small scene, or a piece of a large one with a margin around its labels.

    `cube` is (rows, columns, bands) in the stored values of the captures that the model will take. A
    no-data pixel is NaN in every band; elsewhere a band that is not used holds 0. `training` and
    `validation` hold indices into the description's classes, or UNLABELLED, and never overlap.
    """

    cube: NDArray[np.float32]
    training: NDArray[np.int16]
    validation: NDArray[np.int16]
    scene: str = ""
    origin: tuple[int, int] = (0, 0)
    grid: "Grid | None" = None
    sun_elevation: float | None = None  # degrees, where its scene declares it
    exposure_time: float | None = None  # milliseconds, likewise


@dataclass(frozen=True)
class TrainingSet:
    """Tiles that fit in memory, and an account of how they were chosen."""

    description: Description
    tiles: tuple[Tile, ...]
    validation_method: str
    validation_is_users: bool = False  # if not, the final fit may use the validation labels too
    class_weights: tuple[float, ...] | None = None
    merges: Merges = field(default_factory=dict)
    lost_labels: Mapping[str, int] = field(default_factory=dict)  # reason: count
    warnings: tuple[str, ...] = ()
    input_hashes: Mapping[str, str] = field(default_factory=dict)  # file name: SHA-256
    validation_is_spatial: bool = False  # whole polygons, scenes or blocks, and not scattered pixels
    lost_by_class: Mapping[str, int] = field(default_factory=dict)  # name: count, classes left out included
    labelled_pixels: int = 0  # that the labels cover in the scenes, usable or not
    is_simulated: bool = False  # if so, scores on its pixels are no forecast
    radiometry: "Radiometry | None" = None  # where a camera file or a library tells it
    has_many_skies: bool = False  # if so, training varies only the camera

    @property
    def sun_elevation(self) -> float | None:
        """In degrees: the mean over the tiles whose scenes declare a sun above the horizon."""
        suns = [tile.sun_elevation for tile in self.tiles if tile.sun_elevation and tile.sun_elevation > 0]
        return float(np.mean(suns)) if suns else None


def count_labels(tiles: Sequence[Tile], classes: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The training pixels of each class, and the validation pixels."""
    training, validation = np.zeros((2, classes), np.int64)
    for tile in tiles:
        training += np.bincount(tile.training[tile.training != UNLABELLED], minlength=classes)
        validation += np.bincount(tile.validation[tile.validation != UNLABELLED], minlength=classes)
    return training, validation


def hash_files(paths: Iterable[Path]) -> dict[str, str]:
    hashes = {}
    for path in sorted(set(paths)):
        if path.is_file():
            with path.open("rb") as file:
                hashes[str(path)] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes
