"""What a user can say about how scene and label files are to be read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike

import numpy as np
from numpy.typing import NDArray

from orbayes.shared.errors import OrbayesError

LAYER_MARK = "|layername="  # between a vector file and one of its layers, as QGIS writes it

FileOrArray = str | PathLike[str] | NDArray
Files = FileOrArray | Sequence[FileOrArray]
Merges = Mapping[str, Sequence[str | int]]


@dataclass(frozen=True)
class SceneOptions:
    """How to read scenes.

    Parameters
    ----------
    bands
        Band numbers from 1, or wavelengths, and ranges of either: ``"1-50,60"``, ``"450-900nm,1.6um"``.
    variable
        The array to take from a file that holds several, or a list of arrays to be joined as bands.
    indices
        The dates to take from a series, counted from 0. Each becomes a scene.
    band_axis
        Which of an array's three axes holds the bands, if not the last.
    stack
        Join the files as the bands of one scene.
    masks
        Rasters or polygons, one for all scenes or one for each, whose non-zero pixels are left out.
    nodata
        The stored value of no-data, in place of the file's.
    scale, offset
        A stored value times `scale` plus `offset` is the physical value. Each replaces the file's own.
    sensor
        A table of a camera's bands. Scenes are resampled to them and turned into its raw counts.
    mask_values
        The values of a raster mask that are left out, in place of all that are not zero.
    mask_band
        The band of a raster mask that has several, counted from 1.
    """

    bands: str | None = None
    variable: str | Sequence[str] | None = None
    indices: Sequence[int] = ()
    band_axis: int | None = None
    stack: bool = False
    masks: Sequence[FileOrArray] = ()
    nodata: float | None = None
    scale: float | None = None
    sensor: str | PathLike[str] | None = None
    offset: float | None = None
    mask_values: tuple[float, ...] | None = None
    mask_band: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.bands, str | None):
            raise OrbayesError(f'bands is {self.bands!r}. Write them as text, such as "1-50,60".')
        if self.scale is not None and not 0 < self.scale < np.inf:
            raise OrbayesError(f"--scale is {self.scale}. Give a number above 0, such as 0.0001.")
        if self.offset is not None and not np.isfinite(self.offset):
            raise OrbayesError(f"--offset is {self.offset}. Give a number, such as -0.1.")
        if np.ndim(self.indices) != 1:
            raise OrbayesError(f"indices is {self.indices!r}. Give a list of dates, such as [2].")
        if self.band_axis not in (None, *range(-3, 3)):
            raise OrbayesError(f"band_axis is {self.band_axis!r}. Choose 0, 1 or 2.")
        if self.mask_values is not None and not _are_whole(self.mask_values):
            raise OrbayesError(f"mask_values is {self.mask_values!r}. Give whole numbers, such as 3,8,9.")
        if self.mask_band is not None and not (isinstance(self.mask_band, int) and self.mask_band > 0):
            raise OrbayesError(f"mask_band is {self.mask_band!r}. Give a band's number, counted from 1.")


def _are_whole(values: object) -> bool:
    array = np.asarray(values)
    return array.ndim == 1 and array.size > 0 and array.dtype.kind in "iuf" and bool((array % 1 == 0).all())


@dataclass(frozen=True)
class LabelOptions:
    """How to read labels.

    Parameters
    ----------
    field, layer, variable
        The attribute or column that holds the class, the layer of a vector file, the array in a container.
    all_touched
        A polygon labels every pixel that it touches, not only those whose centres it holds.
    unlabelled
        The value that means "no label". By default a raster's declared no-data value, or else 0.
    merge
        New classes, each with the names or ids that it replaces. Merging into ``"none"`` drops a class.
    """

    field: str | None = None
    layer: str | None = None
    variable: str | None = None
    all_touched: bool = False
    unlabelled: int | None = None
    merge: Merges | None = None

    def __post_init__(self) -> None:
        for name, members in (self.merge or {}).items():
            if isinstance(members, str | int):
                raise OrbayesError(f"The merge {name!r} has {members!r}. Give a list, such as [{members!r}].")


def with_merges(options: LabelOptions | None, merge: Merges | None) -> LabelOptions:
    """Where both make a class of the same name, the options count."""
    options = options or LabelOptions()
    return replace(options, merge={**(merge or {}), **(options.merge or {})})


def as_list(given: Files) -> list[FileOrArray]:
    return [given] if isinstance(given, str | PathLike | np.ndarray) else list(given)
