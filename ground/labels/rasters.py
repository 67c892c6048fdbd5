"""Labels as a raster or an array."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.labels.classes import (
    MAX_CLASSES_IN_FILE,
    UNLABELLED,
    Tag,
    class_zero_notes,
    is_class_zero,
)
from orbayes.ground.labels.label_file import Labels, Placed, unlabelled
from orbayes.ground.labels.legends import raster_legend
from orbayes.ground.scenes import Grid, Scene, Window
from orbayes.ground.scenes.antimeridian import project_around
from orbayes.ground.scenes.formats.rasters import RasterReader
from orbayes.ground.scenes.formats.reader import Reader
from orbayes.ground.scenes.grid import window_shape
from orbayes.ground.scenes.overlap import footprint, pixels_on
from orbayes.shared.errors import LabelError
from orbayes.shared.formats.description import MAX_CLASSES

_MOST_PIXELS_AT_ONCE = 2**21
_MOST_VOTES_A_SIDE = 5
_RGB = np.array([2**16, 2**8, 1], np.int32)


class RasterLabels(Labels):
    """Each pixel of a scene takes the label under its centre, or the commonest where labels are finer."""

    def __init__(
        self,
        opener: Callable[[], Reader],
        none: int | None,
        *,
        band: int | None = None,
        every_value: bool = False,
    ) -> None:
        """`none` means no label, as does the file's no-data value, unless `every_value` counts.

        If there is neither, 0 does, unless the legend names it as a class. The file is opened for each read,
        since a data set may have more than a process can keep open. `band`, from 0, picks one of several.
        """
        self._opener = opener
        with closing(opener()) as reader:
            self.name, self.files, self.extent = reader.name, reader.files, str(reader.grid)
            self._grid = reader.grid
            self._is_picture = len(reader.bands) == 3 and reader.dtype == np.uint8 and band is None
            self._bands = range(len(reader.bands)) if band is None else [band]
            if len(self._bands) != 1 and not self._is_picture:
                raise LabelError(
                    f"{reader.name} has {len(reader.bands)} bands, but labels have one "
                    "or are a picture of red, green and blue bytes. Check that it is not a scene."
                )
            legend = raster_legend(reader.dataset) if isinstance(reader, RasterReader) else {}
            declared = float(np.dot(reader.nodata, _RGB)) if self._is_picture else reader.nodata[band or 0]
            if none is None and math.isnan(declared):
                none = None if is_class_zero(legend.get(0, Tag(0))) and not self._is_picture else 0
            self._none = [] if every_value else [declared] if none is None else [declared, none]
            values = self._scan(reader)
        self.tags = [
            _colour_tag(value) if self._is_picture else legend.get(value, Tag(value)) for value in values
        ]
        if self._is_picture:
            self.notes = [
                "The labels are a picture, so each colour is a class. Name one with --merge 'water=#0000ff', "
                "or drop one with --merge 'none=#ffffff'."
            ]
        elif none is None and math.isnan(declared):
            self.notes = class_zero_notes(self.name, self.tags)

    def _scan(self, reader: Reader) -> list[int]:
        """Find the values that are classes, and count the pixels of each."""
        scene = Scene(reader, self._bands)
        self._windows = list(scene.windows())
        found: Counter[int] = Counter()
        for window in self._windows:
            stored, labelled = self._read(scene, window)
            values, counts = np.unique(stored[labelled], return_counts=True)
            self._check_whole_numbers(values)
            found.update(dict(zip(map(int, values), counts.tolist(), strict=True)))
            self._check_few(len(found))
        self._values = np.array(sorted(found), dtype=stored.dtype)
        self._counts = np.array([found[value] for value in sorted(found)], dtype=np.int64)
        return sorted(found)

    def check_place(self, grid: Grid) -> list[str]:
        if self._both_placed(grid):
            return []
        if grid.shape == self._grid.shape and grid.turned:
            raise LabelError(
                f"{self.name} has no georeferencing, and the scene is not stored with north at the top, "
                "so it could lie either way round. Georeference it, or give it the scene's coordinates."
            )
        if grid.shape == self._grid.shape:
            return self._check_by_position()
        hint = "Give labels of the scene's size, or georeference both."
        if self._grid.shape == grid.shape[::-1]:
            hint = "One of them seems to be transposed."
        elif self._grid.rows == grid.columns and grid.transform is None:
            hint = "If the scene's bands come first, pass --band-axis 0."
        raise LabelError(f"{self.name} has {self._grid}, but the scene has {grid}. {hint}")

    def _check_by_position(self) -> list[str]:
        transform = self._grid.transform
        if transform is None:
            return []
        situation = f"{self.name} is georeferenced but the scene is not"
        mirrored = transform.determinant > 0 or (transform.is_rectilinear and transform.a <= 0)
        if self._grid.turned or (self._grid.crs and mirrored):
            raise LabelError(
                f"{situation}, and it is not stored with north at the top and east to the right, so it could "
                "lie either way round. Georeference the scene, or save the labels as an array in its order."
            )
        return [
            f"{situation}. They have the same size, so it is laid on the scene pixel for pixel. "
            "Check that they cover the same ground."
        ]

    def place(self, grid: Grid, window: Window) -> Placed:
        if not self._both_placed(grid) or grid.coincides(self._grid):
            return Placed(self._classes(window, self.lookup))
        return Placed(self._resampled(grid.window(window)))

    def unplaced(self, grids: Sequence[Grid], seen: NDArray) -> Iterator[tuple[str, NDArray]]:
        if any(not self._both_placed(grid) or grid.coincides(self._grid) for grid in grids):
            return
        inside = np.zeros_like(self._counts)
        footprints = [(grid, found) for grid in grids if (found := footprint(grid, self._grid))]
        for window in self._windows:
            near = [grid for grid, reach in footprints if _overlap(window, reach)]
            if near:
                tags = self._classes(window, np.arange(len(self.tags), dtype=np.int16))
                rows, columns = np.nonzero(tags != UNLABELLED)
                places = rows + window[0].start, columns + window[1].start
                held = np.any([pixels_on(self._grid, *places, grid)[0] for grid in near], axis=0)
                inside += np.bincount(tags[rows[held], columns[held]], minlength=len(inside))
        yield "label pixels outside the scenes", np.append(self._counts - inside, 0)

    def cover(self, grid: Grid) -> float:
        if not self._both_placed(grid):
            return 1.0
        lattice = np.meshgrid(*(np.linspace(0.01, 0.99, 50) * length - 0.5 for length in grid.shape))
        met = footprint(grid, self._grid) is not None
        return max(float(pixels_on(grid, lattice[0], lattice[1], self._grid)[0].mean()), 1e-9) if met else 0.0

    def _both_placed(self, grid: Grid) -> bool:
        return grid.is_placed and self._grid.is_placed

    def _read(self, scene: Scene, window: Window) -> tuple[NDArray, NDArray[np.bool_]]:
        stored = scene.read(window) @ _RGB if self._is_picture else scene.read(window)[..., 0]
        labelled = np.isfinite(stored) & ~scene.masked(window)
        with np.errstate(over="ignore"):
            for value in self._none:
                labelled &= stored != float(value)
        return stored, labelled

    def _classes(self, window: Window, lookup: NDArray[np.int16]) -> NDArray[np.int16]:
        with Scene(self._opener(), self._bands) as scene:
            stored, labelled = self._read(scene, window)
        classes = unlabelled(window_shape(window))
        classes[labelled] = lookup[np.searchsorted(self._values, stored[labelled])]
        return classes

    def _votes_a_side(self, grid: Grid) -> int:
        """An odd number of points across a scene's pixel, no closer together than the labels' pixels."""
        columns, rows = project_around(grid, np.array([0.0, 1, 0]), np.array([0.0, 0, 1]), self._grid)
        area = (columns[1] - columns[0]) * (rows[2] - rows[0]) - (columns[2] - columns[0]) * (
            rows[1] - rows[0]
        )
        across = math.sqrt(abs(np.nan_to_num(area))) * 1.01
        return min(max(int((across - 1) // 2) * 2 + 1, 1), _MOST_VOTES_A_SIDE)

    def _resampled(self, grid: Grid) -> NDArray[np.int16]:
        classes = unlabelled(grid.shape)
        reach, votes = footprint(grid, self._grid), self._votes_a_side(grid)
        if reach is None:
            return classes
        largest = max(math.prod(window_shape(reach)), classes.size * votes**2)
        if largest > _MOST_PIXELS_AT_ONCE and classes.size > 1:
            for quarter in grid.windows(-(-grid.rows // 2), -(-grid.columns // 2)):
                classes[quarter] = self._resampled(grid.window(quarter))
            return classes
        source = self._classes(reach, self.lookup)
        if (source == UNLABELLED).all():
            return classes
        across, down = (
            (np.arange(length * votes) + 0.5) / votes - 0.5 for length in (grid.columns, grid.rows)
        )
        held, rows, columns = pixels_on(
            grid, *np.meshgrid(down, across, indexing="ij"), self._grid.window(reach)
        )
        ballots = unlabelled(held.shape)
        ballots[held] = source[rows, columns]
        return _commonest(ballots, votes)

    def _check_whole_numbers(self, values: NDArray) -> None:
        wrong = values[(values != np.round(values)) | (np.abs(values.astype(float)) >= 2**31)]
        if wrong.size:
            raise LabelError(
                f"{self.name} holds {wrong[0]:.9g}, but classes are whole numbers of 32 bits. "
                "Sort measurements into classes first. Resample labels by nearest neighbour only, and "
                "declare their no-data value."
            )

    def _check_few(self, classes: int) -> None:
        if self._is_picture and classes > MAX_CLASSES:
            raise LabelError(
                f"{self.name} has over {MAX_CLASSES} colours, but a picture of labels has one a class. "
                "Check that it is not a scene, and save it without smoothed edges or JPEG compression."
            )
        if classes > MAX_CLASSES_IN_FILE:
            raise LabelError(
                f"{self.name} holds over {MAX_CLASSES_IN_FILE:,} different values. Give a raster of classes."
            )


def _colour_tag(value: int) -> Tag:
    colour = f"#{value:06x}"
    return Tag(colour, name=colour, colour=colour)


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
