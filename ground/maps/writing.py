"""A map and its layers, filled window by window and then put in place whole."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.errors import NotGeoreferencedWarning

from orbayes.flight import NO_DATA, UNKNOWN, Classification, Product
from orbayes.ground.maps.geotiff import Layer, class_table_xml, write_geotiff
from orbayes.ground.maps.projecting import choose_crs, nearest_pixels, write_polygons
from orbayes.ground.maps.record import Kind, Record, pixel_values
from orbayes.ground.scenes import Grid, Window
from orbayes.ground.scenes.formats.rasters import GDAL_CACHE_BYTES
from orbayes.ground.scenes.grid import strips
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

    @property
    def outputs(self) -> list[Path]:
        return [*self.paths.values(), *([self.polygons] if self.polygons else [])]

    def check(self, inputs: Sequence[Path], *, overwrite: bool) -> None:
        """Refuse, before any work, outputs that could not or must not be written."""
        check_distinct(self.outputs)
        for path in self.outputs:
            check_writable(path, overwrite=overwrite, inputs=inputs)
        if self.polygons and self.polygons.suffix.lower() != ".gpkg":
            raise OrbayesError(f"Polygons are written as a GeoPackage. End {self.polygons} in .gpkg.")
        for path in self.paths.values():
            if path.suffix.lower() not in SUFFIXES:
                raise OrbayesError(
                    f"Cannot tell the format of {path} from its suffix. End it in .tif or .npy."
                )
            if self.crs and is_npy(path):
                raise OrbayesError(
                    f"{path} has no room for a projection. End it in .tif, or leave out --crs."
                )


def check_distinct(outputs: Sequence[Path]) -> None:
    for path, uses in Counter(path.resolve() for path in outputs).items():
        if uses > 1:
            raise OrbayesError(f"Two outputs would both be {path}. Choose another name or folder for one.")


@contextmanager
def map_writer(
    files: MapFiles,
    grid: Grid,
    classes: tuple[LandClass, ...],
    model_id: str,
    *,
    job: str | None = None,
    overwrite: bool = False,
) -> Iterator[Callable[[Window, Classification | Product], None]]:
    """Yield a function that takes windows in any order. The files then appear, the map last, or none does."""
    values = pixel_values(classes)
    record = Record("map", model_id, classes, int(values[NO_DATA]), None, job)
    crs = choose_crs(grid, files.crs or "auto") if files.crs or files.polygons else None
    with ExitStack() as stack:
        stack.enter_context(rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES))
        spools = {}
        for kind, path in files.paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            spools[kind] = _Spool(
                stack.enter_context(TemporaryFile(dir=path.parent)),
                (*grid.shape, len(classes)) if kind == "probabilities" else grid.shape,
                values.dtype if kind == "map" else np.dtype(np.float32),
            )

        def write(window: Window, result: Classification | Product) -> None:
            nonlocal record
            if np.any(result.labels == UNKNOWN):
                record = replace(record, unknown=int(values[UNKNOWN]))
            for kind, spool in spools.items():
                spool.write(window, values[result.labels] if kind == "map" else getattr(result, kind))

        yield write

        layers: dict[Kind, Layer] = {kind: spool.read for kind, spool in spools.items()}
        target = grid
        if files.crs and (grid.swath or crs != grid.crs):
            target, sources = nearest_pixels(grid, crs)
            for kind, spool in spools.items():
                layers[kind] = spool.gathered(sources, record.nodata if kind == "map" else np.nan)

        def unknown(window: Window) -> NDArray:
            return layers["map"](window) == record.unknown

        for kind, path in files.paths.items():
            names = class_table_xml(record) if kind == "map" and not is_npy(path) else None
            draft = stack.enter_context(whole_raster(path, overwrite=overwrite, side_file=names))
            # Probabilities alone would not tell `change` which pixels are unknown.
            has_mask = kind == "probabilities" and record.unknown is not None
            write_layer(
                draft, target, replace(record, kind=kind), layers[kind], unknown if has_mask else None
            )
        if files.polygons:
            draft = stack.enter_context(whole_file(files.polygons, overwrite=overwrite))
            write_polygons(draft, grid, spools["map"].read(grid.whole), record, crs)


@contextmanager
def whole_raster(path: Path, *, overwrite: bool, side_file: bytes | None = None) -> Iterator[Path]:
    """As `whole_file`, for GDAL to write. `side_file` is the content of the ``.aux.xml`` beside it."""
    with (
        rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES),
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        whole_file(path, overwrite=overwrite) as draft,
    ):
        yield draft
        # A GIS would show the statistics and overviews that it left beside an earlier file of this name.
        for suffix in (".ovr", ".aux.xml"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        if side_file:
            write_whole(Path(f"{path}.aux.xml"), side_file, overwrite=True)


def is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def write_layer(path: Path, grid: Grid, record: Record, layer: Layer, unknown: Layer | None = None) -> None:
    """In a ``.npy`` file the record and the `unknown` pixels follow, and `numpy.load` passes over both."""
    if not is_npy(path):
        write_geotiff(path, grid, record, layer, unknown)
        return
    with path.open("wb") as file:
        _save_array(file, grid, layer)
        np.save(file, np.bytes_(record.as_text()))
        if unknown:
            _save_array(file, grid, unknown)


def _save_array(file: BinaryIO, grid: Grid, layer: Layer) -> None:
    pixel = layer(np.s_[:1, :1])
    shape = (*map(int, grid.shape), *pixel.shape[2:])
    np.lib.format.write_array_header_1_0(
        file, {"descr": pixel.dtype.str, "fortran_order": False, "shape": shape}
    )
    for window in strips(grid.whole, _COPY_BYTES // (grid.columns * pixel.nbytes)):
        file.write(layer(window).tobytes())


@dataclass(frozen=True)
class _Spool:
    """One layer as a plain array in a nameless file. Each reading maps it anew, so no page stays resident."""

    file: BinaryIO
    shape: tuple[int, ...]
    dtype: np.dtype

    def write(self, window: Window, values: NDArray) -> None:
        pixel_bytes = self.dtype.itemsize * int(np.prod(self.shape[2:]))
        for row, line in enumerate(values, window[0].start):
            self.file.seek((row * self.shape[1] + window[1].start) * pixel_bytes)
            self.file.write(np.ascontiguousarray(line, self.dtype).data)
        self.file.flush()

    def read(self, pixels: Window | tuple[NDArray, NDArray]) -> NDArray:
        return np.memmap(self.file, self.dtype, "r", shape=self.shape)[pixels]

    def gathered(self, sources: NDArray[np.int32], fill: float) -> Layer:
        """The pixels with these numbers, and `fill` for each -1."""

        def layer(window: Window) -> NDArray:
            values = self.read(np.divmod(sources[window], self.shape[1])).copy()
            values[sources[window] < 0] = fill
            return values

        return layer
