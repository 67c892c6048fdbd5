"""Raw data that was fetched from the satellite as CCSDS 123."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from numpy.typing import NDArray
from rasterio.rpc import RPC

from orbayes.flight import RawCube, read_raw
from orbayes.ground.scenes.formats.rasters import RasterReader, one_pixel
from orbayes.ground.scenes.formats.reader import Reader
from orbayes.ground.scenes.grid import Grid, Window
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.description import Band
from orbayes.shared.navigation.placing import navigation_beside, place_capture


class FetchedReader(Reader):
    """The part that was fetched, with the place and bands that its capture's header gives it.

    It is decoded whole at the first read. `raw.rows()` streams it instead.
    """

    def __init__(self, path: Path) -> None:
        self.raw = raw = read_raw(path)
        self.name, self.files, self.dtype, self.block = str(path), (path,), raw.dtype, (1, raw.shape[1])
        self.grid, self.bands = Grid(*raw.shape[:2]), [Band()] * len(raw.bands)
        self.nodata = [math.nan if raw.nodata is None else raw.nodata] * len(raw.bands)
        if not raw.header:
            return
        try:
            with one_pixel(raw.header, raw.capture_shape[2]) as dataset:
                whole = RasterReader(dataset, self.name)
        except OrbayesError:  # the samples may be wanted just because their header is wrong
            self.warnings = (f"The header in {path} cannot be read, so its place and bands are not known.",)
            return
        (rows, columns, _), navigation = raw.capture_shape, navigation_beside(path)
        placing = place_capture(raw.header, (rows, columns), navigation)
        self.files, self.warnings = (path, *filter(None, [navigation])), placing.warnings
        grid = replace(whole.grid, rows=rows, columns=columns)
        places = placing.places if placing.camera else raw.places or placing.places
        self.grid = _part_of(grid.placed_by(places, placing.camera), raw)
        self.sun_elevation = whole.sun_elevation or raw.sun_elevation
        self.exposure_time = whole.exposure_time
        self.bands = [whole.bands[band] for band in raw.bands]
        if not math.isnan(whole.nodata[0]):  # flight holds it in single precision
            self.nodata = [whole.nodata[0]] * len(raw.bands)

    def read(self, window: Window, bands: Sequence[int]) -> NDArray:
        return self.raw.cube[window][..., list(bands)]


def _part_of(whole: Grid, raw: RawCube) -> Grid:
    (top, left), (rows, columns, _) = raw.origin, raw.shape
    part = whole.window((slice(top, top + rows), slice(left, left + columns)))
    if whole.is_placed:
        return part.as_swath(part.normals) if part.swath else part
    rpcs = whole.rpcs and RPC(
        **whole.rpcs.to_dict()
        | {"line_off": whole.rpcs.line_off - top, "samp_off": whole.rpcs.samp_off - left}
    )
    return replace(part, crs=whole.crs, rpcs=rpcs)
