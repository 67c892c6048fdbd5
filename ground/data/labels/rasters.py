"""Labels as a raster or an array."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.data.labels.classes import MAX_CLASSES_IN_FILE, Tag
from orbayes.ground.data.labels.label_file import LabelFile, Placed, unlabelled
from orbayes.ground.data.labels.legends import raster_legend
from orbayes.ground.data.scenes import Grid, Scene, Window
from orbayes.ground.data.scenes.formats.rasters import RasterReader
from orbayes.ground.data.scenes.formats.reader import Reader
from orbayes.ground.data.scenes.grid import window_shape
from orbayes.ground.data.training_set import UNLABELLED
from orbayes.shared.errors import OrbayesError

_MOST_PIXELS_AT_ONCE = 2**21
_MOST_VOTES_A_SIDE = 5
_NUDGE = 1e-6  # so that rounding does not decide for a centre that lies on the edge between two labels


class RasterLabels(LabelFile):
    """Each pixel of a scene takes the label under its centre, or the commonest where labels are finer."""

    def __init__(self, opener: Callable[[], Reader], none: int | None) -> None:
        """`none` means no label, as does the file's no-data value. If there is neither, 0 does.

        The file is opened for each read, since a data set may have more than a process can keep open.
        """
        self._opener = opener
        with closing(opener()) as reader:
            declared = reader.nodata[0]
            self._none = [declared, none if none is not None else 0 if math.isnan(declared) else declared]
            self.name, self.files, self.extent = reader.name, reader.files, str(reader.grid)
            self._grid = reader.grid
            self._scan(reader)

    def _scan(self, reader: Reader) -> None:
        """Find the classes, and the pixels of each."""
        if len(reader.bands) != 1:
            raise OrbayesError(
                f"{reader.name} has {len(reader.bands)} bands, but labels and masks have one. "
                "Check that it is not a scene or a coloured picture."
            )
        scene = Scene(reader, [0])
        self._windows = list(scene.windows())
        found: Counter[int] = Counter()
        for window in self._windows:
            stored, labelled = self._read(scene, window)
            values, counts = np.unique(stored[labelled], return_counts=True)
            self._check_whole_numbers(values, len(found))
            found.update(dict(zip(map(int, values), counts.tolist(), strict=True)))
        self._values = np.array(sorted(found), dtype=stored.dtype)
        self._counts = np.array([found[value] for value in sorted(found)], dtype=np.int64)
        legend = raster_legend(reader.dataset) if isinstance(reader, RasterReader) else {}
        self.tags = [legend.get(value, Tag(value)) for value in sorted(found)]

    def check(self, grid: Grid) -> list[str]:
        if self._both_placed(grid) or grid.shape == self._grid.shape:
            return []
        hint = "Give labels of the scene's size, or georeference both."
        if self._grid.shape == grid.shape[::-1]:
            hint = "One of them seems to be transposed."
        elif self._grid.rows == grid.columns and grid.transform is None:
            hint = "If the scene's bands come first, pass --band-axis 0."
        raise OrbayesError(f"{self.name} has {self._grid}, but the scene has {grid}. {hint}")

    def place(self, grid: Grid, window: Window, lookup: NDArray[np.int16]) -> Placed:
        if not self._both_placed(grid) or grid.coincides(self._grid):
            return Placed(self._classes(window, lookup))
        return Placed(self._resampled(grid.window(window), lookup))

    def unplaced(self, grids: Sequence[Grid], seen: NDArray) -> Iterator[tuple[str, NDArray]]:
        if any(not self._both_placed(grid) or grid.coincides(self._grid) for grid in grids):
            return
        inside = np.zeros_like(self._counts)
        footprints = [(grid, found) for grid in grids if (found := self._footprint(grid))]
        for window in self._windows:
            near = [grid for grid, footprint in footprints if _overlap(window, footprint)]
            if near:
                tags = self._classes(window, self._identity)
                rows, columns = np.nonzero(tags != UNLABELLED)
                centres = columns + window[1].start + 0.5, rows + window[0].start + 0.5
                held = np.any([grid.holds(*self._grid.project(*centres, grid)) for grid in near], axis=0)
                inside += np.bincount(tags[rows[held], columns[held]], minlength=len(inside))
        yield "label pixels outside the scenes", np.append(self._counts - inside, 0)

    @cached_property
    def _identity(self) -> NDArray[np.int16]:
        return np.arange(len(self.tags), dtype=np.int16)

    def _both_placed(self, grid: Grid) -> bool:
        return grid.transform is not None and self._grid.transform is not None

    def _read(self, scene: Scene, window: Window) -> tuple[NDArray, NDArray[np.bool_]]:
        stored = scene.read(window)[..., 0]
        labelled = np.isfinite(stored) & ~scene.masked(window)
        with np.errstate(over="ignore"):
            for value in self._none:
                labelled &= stored != float(value)
        return stored, labelled

    def _classes(self, window: Window, lookup: NDArray[np.int16]) -> NDArray[np.int16]:
        with Scene(self._opener(), [0]) as scene:
            stored, labelled = self._read(scene, window)
        classes = unlabelled(window_shape(window))
        classes[labelled] = lookup[np.searchsorted(self._values, stored[labelled])]
        return classes

    def _footprint(self, grid: Grid) -> Window | None:
        """The window of the labels that holds all of a grid, if they meet."""
        steps = np.linspace(0, 1, 9)
        columns, rows = grid.project(*np.meshgrid(steps * grid.columns, steps * grid.rows), self._grid)
        if np.isnan(rows).all():
            return None
        reach = (
            slice(math.floor(np.nanmin(rows)), math.ceil(np.nanmax(rows))),
            slice(math.floor(np.nanmin(columns)), math.ceil(np.nanmax(columns))),
        )
        window = self._grid.around(reach, 2 + max(window_shape(reach)) // 100)
        return window if min(window_shape(window)) > 0 else None

    def _votes_a_side(self, grid: Grid) -> int:
        """An odd number of points across a scene's pixel, no closer together than the labels' pixels."""
        columns, rows = grid.project(np.array([0.0, 1, 0]), np.array([0.0, 0, 1]), self._grid)
        area = (columns[1] - columns[0]) * (rows[2] - rows[0]) - (columns[2] - columns[0]) * (
            rows[1] - rows[0]
        )
        across = math.sqrt(abs(np.nan_to_num(area))) * 1.01
        return min(max(int((across - 1) // 2) * 2 + 1, 1), _MOST_VOTES_A_SIDE)

    def _resampled(self, grid: Grid, lookup: NDArray[np.int16]) -> NDArray[np.int16]:
        classes = unlabelled(grid.shape)
        footprint, votes = self._footprint(grid), self._votes_a_side(grid)
        if footprint is None:
            return classes
        largest = max(math.prod(window_shape(footprint)), classes.size * votes**2)
        if largest > _MOST_PIXELS_AT_ONCE and classes.size > 1:
            for quarter in grid.windows(-(-grid.rows // 2), -(-grid.columns // 2)):
                classes[quarter] = self._resampled(grid.window(quarter), lookup)
            return classes
        source = self._classes(footprint, lookup)
        if (source == UNLABELLED).all():
            return classes
        across, down = ((np.arange(length * votes) + 0.5) / votes for length in (grid.columns, grid.rows))
        columns, rows = grid.project(*np.meshgrid(across, down), self._grid.window(footprint))
        columns, rows = columns + _NUDGE, rows + _NUDGE
        held = Grid(*source.shape).holds(columns, rows)
        ballots = unlabelled(held.shape)
        ballots[held] = source[rows[held].astype(int), columns[held].astype(int)]
        return _commonest(ballots, votes)

    def _check_whole_numbers(self, values: NDArray, earlier: int) -> None:
        wrong = values[(values != np.round(values)) | (np.abs(values.astype(float)) >= 2**31)]
        if wrong.size:
            raise OrbayesError(
                f"{self.name} holds {wrong[0]:.9g}, but classes are whole numbers of 32 bits. "
                "Resample labels by nearest neighbour only, and declare their no-data value."
            )
        if max(len(values), earlier) > MAX_CLASSES_IN_FILE:
            raise OrbayesError(
                f"{self.name} holds over {MAX_CLASSES_IN_FILE:,} different values. Give a raster of classes."
            )


def _overlap(first: Window, second: Window) -> bool:
    return all(a.start < b.stop and b.start < a.stop for a, b in zip(first, second, strict=True))


def _commonest(ballots: NDArray[np.int16], side: int) -> NDArray[np.int16]:
    """The commonest value of each square, "no label" among them. The centre breaks a tie."""
    squares = ballots.reshape(len(ballots) // side, side, -1, side)
    centres = squares[:, side // 2, :, side // 2]
    winners, most = centres.copy(), (squares == centres[:, None, :, None]).sum(axis=(1, 3))
    for value in np.unique(ballots) if side > 1 else ():
        votes = (squares == value).sum(axis=(1, 3))
        winners[votes > most] = value
        most = np.maximum(most, votes)
    return winners
