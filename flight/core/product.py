"""Reading a downlink product."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orbayes.flight.core._native import ffi, lib
from orbayes.flight.core.calls import NO_DATA, check_file, copied, new_arena, text_of
from orbayes.flight.core.capture import SAMPLE_TYPES
from orbayes.flight.core.findings import Findings
from orbayes.flight.core.patches import Patch, decode_patches, decode_runs
from orbayes.shared.files import read_at_most
from orbayes.shared.formats.annotations import decode_legend, decoding
from orbayes.shared.navigation.places import Places, decode_places

PRODUCT_MAGIC = b"ORBP"
MAX_PRODUCT_BYTES = 2**30


@dataclass(frozen=True, eq=False)
class Spectra:
    """The most uncertain pixel of each part of a capture, the least sure first.

    `values` are as the camera stored them. `features` are what the network saw of each pixel: its
    projection, then the context means.
    """

    rows: NDArray[np.int64]
    columns: NDArray[np.int64]
    values: NDArray[np.float32]
    features: NDArray[np.float32]


class Product:
    """A downlink product, from `read_product`. A part that did not fit the budget is None.

    Rasters are decoded when first used, at the capture's full size.

    Attributes
    ----------
    model_id : str
        Of the model that made it.
    classes : tuple of LandClass
        That model's, in ascending id.
    shape
        The capture's rows and columns.
    counts, unknown_count, no_data_count
        Pixels of each class, and of none. They are exact however coarse the map is.
    findings : Findings
        What the first pass found in the capture, and what was done about it.
    map_scale
        Pixels on the side of a map cell: 1 is exact, and 0 means that no map was sent.
    quicklook_scale
        Likewise for `quicklook`.
    places : Places or None
        Where the pixels lie, by the capture's navigation or `geo points`.
    patches : tuple of Patch
        The largest and surest of each class that covers at most 1% of the pixels with data.
    georeferencing : bytes
        The georeferencing lines of the capture's ENVI header.
    time, target : str or None
        That header's `acquisition time` and `target`.
    """

    def __init__(self, content: bytes, name: str) -> None:
        self._content, self._name = content, name
        self._c = c = ffi.new("orb_product *")
        self._check(lib.orb_product_open(c, ffi.from_buffer(content), len(content)))
        self.model_id: str = bytes(c.model_id).hex()
        self.classes = decode_legend(copied(c.legend), c.classes, name)
        self.shape: tuple[int, int] = (c.height, c.width)
        self.counts: tuple[int, ...] = tuple(c.counts[0 : c.classes])
        self.unknown_count: int = c.unknown_count
        self.no_data_count: int = c.no_data_count
        self.novel_count: int | None = c.novel_count if c.has_novel_count else None
        self.findings = Findings.of(c.findings)
        self.map_scale: int = c.map.scale
        self.georeferencing = copied(c.georeferencing)
        self.quicklook_scale: int = c.quicklook[1].scale
        self.places: Places | None = (
            decode_places(copied(c.places), self.shape, name) if c.places.size else None
        )
        with decoding(name, "patches"):
            self.patches: tuple[Patch, ...] = tuple(decode_patches(copied(c.patches), self.places))
            if any(p.label >= c.classes or p.row >= c.height or p.column >= c.width for p in self.patches):
                raise ValueError
        self.time, self.target = text_of(c.acquisition.time), text_of(c.acquisition.target)
        parts = {
            "places": c.places.size,
            "patches": c.patches.size,
            "map": c.map.tiles.size + c.rare_pixels.size,
            "quicklook": sum(plane.tiles.size for plane in c.quicklook),
            "confidence": c.confidence.tiles.size,
            "spectra": c.spectra.steps.size + c.spectra.records.size,
            "novelty": c.novelty.tiles.size,
        }
        sent = {part: size for part, size in parts.items() if size}
        self.section_bytes: dict[str, int] = {"header": len(content) - sum(sent.values()), **sent}

    @cached_property
    def labels(self) -> NDArray[np.uint8] | None:
        """Indices into `classes`, or `NO_DATA` or `UNKNOWN`. Rare classes may be exact in a coarse map."""
        if not self.map_scale:
            return None
        labels = self._decoded(self._c.map)
        with decoding(self._name, "rare pixels"):
            for label, first, end in decode_runs(copied(self._c.rare_pixels)):
                if not (0 <= label < len(self.classes) and first < end <= labels.size):
                    raise ValueError
                labels.flat[first:end] = label
        return labels

    @cached_property
    def quicklook(self) -> NDArray[np.uint8] | None:
        """A small picture of the capture as (rows, columns, RGBA), transparent where there is no data."""
        if not self.quicklook_scale:
            return None
        red, light, blue = (self._cells(plane).astype(np.int16) for plane in self._c.quicklook)
        halved = np.ix_(*(np.arange(cells) // 2 for cells in light.shape))
        red, blue = ((levels[halved] - 16) * 4 for levels in (red, blue))
        green = light * 8 + 4 - (red + blue) // 4
        picture = np.dstack([green + red, green, green + blue, np.full_like(green, 255)])
        return (picture.clip(0, 255) * (light != NO_DATA)[..., None]).astype(np.uint8)

    @cached_property
    def confidence(self) -> NDArray[np.float32] | None:
        """In 32 even steps from 0 to 1."""
        return self._graded(self._c.confidence)

    @cached_property
    def novelty(self) -> NDArray[np.float32] | None:
        """In 32 even steps from the capture's least to its greatest."""
        return self._graded(self._c.novelty)

    @cached_property
    def spectra(self) -> Spectra | None:
        c = self._c.spectra
        if not c.count:
            return None
        values = ("values", "<" + SAMPLE_TYPES[c.sample], (c.bands,))
        record = np.dtype([("row", "<u4"), ("column", "<u4"), values, ("features", "<i2", (c.features,))])
        records = np.frombuffer(copied(c.records), record)
        steps = np.resize(np.frombuffer(copied(c.steps), "<f4"), c.features)
        rows, columns = records["row"].astype(np.int64), records["column"].astype(np.int64)
        return Spectra(rows, columns, records["values"].astype(np.float32), records["features"] * steps)

    def _graded(self, plane: Any) -> NDArray[np.float32] | None:
        if not plane.scale:
            return None
        values = np.full(256, np.nan, np.float32)
        values[: plane.levels] = np.linspace(plane.low, plane.high, plane.levels)
        return values[self._decoded(plane)]

    def _cells(self, plane: Any) -> NDArray[np.uint8]:
        cells, size = np.empty((plane.rows, plane.columns), np.uint8), lib.orb_plane_arena_bytes()
        out = ffi.from_buffer("uint8_t[]", cells)
        self._check(lib.orb_plane_decode(ffi.addressof(plane), out, new_arena(size), size))
        return cells

    def _decoded(self, plane: Any) -> NDArray[np.uint8]:
        cells = self._cells(plane)
        if plane.scale == 1:
            return cells
        return cells[np.ix_(*(np.arange(pixels) // plane.scale for pixels in self.shape))]

    def _check(self, status: int) -> None:
        check_file(status, self._content, self._name, "downlink product", lib.ORB_PRODUCT_VERSION)


def read_product(source: bytes | str | os.PathLike[str]) -> Product:
    """Check and open a downlink product.

    Parameters
    ----------
    source
        Its path or its content.

    Raises
    ------
    FileFormatError, NewerFormatError
        If it is damaged or is no product, or a later release wrote it.
    """
    if isinstance(source, bytes | bytearray):
        return Product(bytes(source), "in memory")
    return Product(read_at_most(Path(source), MAX_PRODUCT_BYTES, "downlink product"), str(source))
