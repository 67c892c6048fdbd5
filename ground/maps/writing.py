"""A map and its layers, filled window by window and then put in place whole."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from io import BufferedRandom
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import rasterio
from numpy.typing import NDArray

from orbayes.flight import UNKNOWN
from orbayes.ground.maps.geotiff import class_table_xml, write_geotiff
from orbayes.ground.maps.projecting import choose_crs, nearest_pixels, write_polygons
from orbayes.ground.maps.record import Coding, Kind, Record, count_indices
from orbayes.ground.scenes import Grid, Window
from orbayes.ground.scenes.formats.rasters import GDAL_CACHE_BYTES
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import check_writable, whole_file, write_whole
from orbayes.shared.formats.description import LandClass

SUFFIXES = (".tif", ".tiff", ".npy")
_COPY_BYTES = 8 * 2**20


@dataclass(frozen=True)
class MapFiles:
    """Where a map and its optional layers go. Each suffix chooses that file's format.

    `crs` is the projection that they are written in, or ``auto``. With None they keep the scene's pixels.
    """

    map: Path
    confidence: Path | None = None
    novelty: Path | None = None
    probabilities: Path | None = None
    polygons: Path | None = None
    crs: str | None = None

    @classmethod
    def of(cls, out: str | PathLike, *layers: str | PathLike | None, crs: str | None = None) -> "MapFiles":
        return replace(cls(Path(out), *(None if path is None else Path(path) for path in layers)), crs=crs)  # type: ignore[arg-type]

    @property
    def paths(self) -> dict[Kind, Path]:
        kinds: tuple[Kind, ...] = ("map", "confidence", "novelty", "probabilities")
        return {kind: getattr(self, kind) for kind in kinds if getattr(self, kind) is not None}

    def check(self, inputs: Sequence[Path], *, overwrite: bool) -> None:
        """Refuse, before any work, outputs that could not or must not be written."""
        taken: dict[Path, str] = {}
        if self.polygons:
            check_writable(self.polygons, overwrite=overwrite, inputs=inputs)
            if self.polygons.suffix.lower() != ".gpkg":
                raise OrbayesError(f"Polygons are written as a GeoPackage. End {self.polygons} in .gpkg.")
        for kind, path in self.paths.items():
            if path.resolve() in taken:
                raise OrbayesError(
                    f"{path} is both the {kind} and {taken[path.resolve()]}. Rename the {kind}."
                )
            taken[path.resolve()] = f"the {kind}"
            check_writable(path, overwrite=overwrite, inputs=inputs)
            if path.suffix.lower() not in SUFFIXES:
                raise OrbayesError(
                    f"Cannot tell the format of {path} from its suffix. End it in .tif or .npy."
                )
            if self.crs and path.suffix.lower() == ".npy":
                raise OrbayesError(
                    f"{path} has no room for a projection. End it in .tif, or leave out --crs."
                )


class MapWriter:
    """Takes the core's results in any order of windows. The files do not depend on that order."""

    def __init__(self, layers: dict[Kind, "_Spool"], coding: Coding) -> None:
        self._layers = layers
        self._coding = coding
        self.counts = np.zeros(256, np.int64)  # pixels of each class index, NO_DATA and UNKNOWN

    def write(self, window: Window, labels: NDArray[np.uint8], **layers: NDArray | None) -> None:
        self.counts += count_indices(labels)
        for kind, spool in self._layers.items():
            values = self._coding.values(labels) if kind == "map" else layers[kind]
            assert values is not None
            spool.write(window, values)


@contextmanager
def map_writer(
    files: MapFiles,
    grid: Grid,
    classes: tuple[LandClass, ...],
    model_id: str,
    *,
    job: str | None = None,
    overwrite: bool = False,
) -> Iterator[MapWriter]:
    """Yield a writer. If the block succeeds the files appear, the map last; if not, none does."""
    coding = Coding.of(classes)
    crs = choose_crs(grid, files.crs or "auto") if files.crs or files.polygons else None
    with ExitStack() as stack:
        stack.enter_context(rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES))
        layers, drafts = {}, {}
        for kind, path in files.paths.items():
            drafts[kind] = stack.enter_context(whole_file(path, overwrite=overwrite))
            layers[kind] = _Spool(
                stack.enter_context(TemporaryFile(dir=path.parent)),
                (*grid.shape, len(classes)) if kind == "probabilities" else grid.shape,
                coding.dtype if kind == "map" else np.dtype(np.float32),
            )
        writer = MapWriter(layers, coding)
        yield writer

        unknown = coding.unknown if writer.counts[UNKNOWN] else None
        record = Record("map", model_id, classes, coding.nodata, unknown, job)
        if files.polygons:
            draft = stack.enter_context(whole_file(files.polygons, overwrite=overwrite))
            write_polygons(draft, grid, layers["map"].mapped()[..., 0], record, crs)
        if files.crs and (grid.swath or crs != grid.crs):
            grid, sources = nearest_pixels(grid, crs)
            for kind, spool in layers.items():
                file = stack.enter_context(TemporaryFile(dir=files.map.parent))
                layers[kind] = spool.gathered(sources, coding.nodata if kind == "map" else np.nan, file)
        for kind, draft in drafts.items():
            # Probabilities alone would not tell `change` which pixels are unknown.
            labels = layers["map"].mapped if kind == "probabilities" and unknown is not None else None
            if draft.suffix.lower() == ".npy":
                layers[kind].save_npy(draft, replace(record, kind=kind), labels)
            else:
                write_geotiff(draft, grid, replace(record, kind=kind), layers[kind].mapped, labels)
        for kind, path in files.paths.items():
            if path.suffix.lower() != ".npy":
                remove_side_files(path)
                if kind == "map":
                    write_whole(Path(f"{path}.aux.xml"), class_table_xml(record), overwrite=True)


def write_layer(
    path: Path, grid: Grid, record: Record, values: NDArray[np.float32], *, overwrite: bool
) -> None:
    """Write one layer that is already in memory."""
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), whole_file(path, overwrite=overwrite) as draft:
        if path.suffix.lower() == ".npy":
            with draft.open("wb") as out:
                np.save(out, values)
                np.save(out, np.bytes_(record.as_text()))
        else:
            write_geotiff(draft, grid, record, lambda: values[..., None])
            remove_side_files(path)


def remove_side_files(path: Path) -> None:
    """A GIS would show the statistics and overviews that it left beside an earlier file of this name."""
    for suffix in (".ovr", ".aux.xml"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


@dataclass(frozen=True)
class _Spool:
    """One layer as a plain array in a nameless file, so that its size costs no memory."""

    file: BufferedRandom
    shape: tuple[int, ...]
    dtype: np.dtype

    def write(self, window: Window, values: NDArray) -> None:
        pixel_bytes = self.dtype.itemsize * int(np.prod(self.shape[2:]))
        for row, line in enumerate(values, window[0].start):
            self.file.seek((row * self.shape[1] + window[1].start) * pixel_bytes)
            self.file.write(np.ascontiguousarray(line, self.dtype).data)
        self.file.flush()

    def mapped(self) -> NDArray:
        return np.memmap(self.file, self.dtype, "r", shape=self.shape).reshape(*self.shape[:2], -1)

    def gathered(self, sources: NDArray[np.int32], fill: float, file: BufferedRandom) -> "_Spool":
        """The pixels with these numbers, and `fill` for each -1."""
        pixels = self.mapped().reshape(self.shape[0] * self.shape[1], -1)
        file.writelines(
            np.where(row[:, None] < 0, self.dtype.type(fill), pixels[row]).data for row in sources
        )
        file.flush()
        return _Spool(file, (*sources.shape, *self.shape[2:]), self.dtype)

    def save_npy(self, path: Path, record: Record, labels: Callable[[], NDArray] | None) -> None:
        """The record follows, and with `labels` a mask of unknown pixels. `numpy.load` passes over both."""
        with path.open("wb") as out:
            shape = tuple(map(int, self.shape))
            header = {"descr": self.dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(out, header)
            self.file.seek(0)
            while content := self.file.read(_COPY_BYTES):
                out.write(content)
            np.save(out, np.bytes_(record.as_text()))
            if labels:
                np.lib.format.write_array_header_1_0(out, header | {"descr": "|b1", "shape": shape[:2]})
                out.writelines((labels()[row] == record.unknown).tobytes() for row in range(self.shape[0]))
