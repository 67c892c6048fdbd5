"""Each product's maps, pictures and facts, made once and kept in a folder of its own."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import TypeAdapter

from orbayes.flight import UNKNOWN, Product
from orbayes.ground.maps.decoding import held_by, product_grid, read_product_to_map, write_product_maps
from orbayes.ground.maps.products import fingerprint
from orbayes.ground.maps.writing import MapFiles
from orbayes.ground.overview.footprints import Rings, footprint
from orbayes.ground.report.figures import layer_image, map_image
from orbayes.ground.scenes import Grid
from orbayes.shared.files import write_whole
from orbayes.shared.formats.description import LandClass
from orbayes.shared.navigation.track import parse_time

CAPTURES, ITEM = "captures", "item.json"
LATEST_TIME = 1e10  # in 2286. A clock that reads more, or less than 0, is taken to be unset
_FACTS = "facts-1.json"  # a release that changes them takes a new name, and so makes them again
_WHOLLY_STRANGE = 5.0  # as a novelty score


@dataclass(frozen=True)
class Capture:
    """What a product says, and the `files` made of it in the folder `key`. Shares are of pixels with data.

    `taken` is the header's time in seconds since 1970, and `arrived` the file's. For each spectrum, `labels`
    has the map's class index and `doubts` says, from 0 to 2, how unsure and how strange it is.
    """

    key: str
    name: str
    model: str
    size: int
    shape: tuple[int, int]
    taken: float | None
    arrived: float
    target: str | None
    findings: str
    classes: tuple[LandClass, ...]
    shares: tuple[float, ...]
    unknown: float
    novel: float | None
    confidence: float | None
    map_scale: int
    parts: tuple[str, ...]
    footprint: Rings
    labels: tuple[int, ...]
    doubts: tuple[float, ...]
    files: tuple[str, ...]

    @property
    def need(self) -> float:
        """How much it needs labels: its unknown or novel share, plus what its confidence lacks."""
        return max(self.unknown, self.novel or 0) + (0 if self.confidence is None else 1 - self.confidence)


_STORED = TypeAdapter(Capture)


def capture_of(name: str, path: Path, out: Path, anew: bool) -> tuple[Capture, bool]:
    """Returns whether it had to be made, too. Its folder is named by its content, so it cannot be stale."""
    folder = out / CAPTURES / f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:100]}-{fingerprint(path)}"
    with suppress(FileNotFoundError, ValueError):  # not made yet, or cut short
        kept = _STORED.validate_json((folder / _FACTS).read_bytes())
        if not anew and kept.name == name and all((folder / f).exists() for f in (ITEM, *kept.files)):
            return kept, False
    product = read_product_to_map(path)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / ITEM).unlink(missing_ok=True)  # the last to be written
    with_data, confidence = max(sum(product.counts) + product.unknown_count, 1), product.confidence
    known = np.empty(0) if confidence is None else confidence[np.isfinite(confidence)]
    grid, (labels, doubts) = product_grid(product), _at_spectra(product)
    capture = Capture(
        key=folder.name,
        name=name,
        model=product.model_id,
        size=path.stat().st_size,
        shape=product.shape,
        taken=_seconds(product.time),
        arrived=path.stat().st_mtime,
        target=product.target or None,
        findings=str(product.findings),
        classes=product.classes,
        shares=tuple(count / with_data for count in product.counts),
        unknown=product.unknown_count / with_data,
        novel=None if product.novel_count is None else product.novel_count / with_data,
        confidence=float(known.mean()) if known.size else None,
        map_scale=product.map_scale,
        parts=tuple(product.section_bytes),
        footprint=footprint(grid),
        labels=tuple(labels.tolist()),
        doubts=tuple(doubts.astype(float).round(3).tolist()),
        files=(*_write_maps(product, grid, folder), *_write_pictures(product, folder)),
    )
    write_whole(folder / _FACTS, _STORED.dump_json(capture), overwrite=True)
    return capture, True


def _seconds(text: str | None) -> float | None:
    try:
        seconds = parse_time(text or "")
    except ValueError:
        return None
    return seconds if 0 <= seconds < LATEST_TIME else None


def _at_spectra(product: Product) -> tuple[NDArray, NDArray]:
    rows, columns = (
        (product.spectra.rows, product.spectra.columns) if product.spectra else np.empty((2, 0), int)
    )

    def read(plane: NDArray | None, missing: float) -> NDArray:
        found = np.full(len(rows), missing) if plane is None else plane[rows, columns]
        return np.nan_to_num(found, nan=missing)

    labels = read(product.labels, UNKNOWN)
    strange = np.where(labels == UNKNOWN, 1, np.clip(read(product.novelty, 0) / _WHOLLY_STRANGE, 0, 1))
    return labels, 1 - read(product.confidence, 0.5) + strange


def _write_maps(product: Product, grid: Grid, folder: Path) -> list[str]:
    if product.labels is None:
        return []
    files = held_by(product, MapFiles(folder / "map.tif", folder / "confidence.tif"))
    write_product_maps(product, grid, files, overwrite=True)
    return [path.name for path in files.paths.values()]


def _write_pictures(product: Product, folder: Path) -> list[str]:
    pictures = {}
    if product.quicklook is not None:  # its last cells may reach past the capture
        look = Image.fromarray(product.quicklook)
        (rows, columns) = np.divide(product.shape, product.quicklook_scale)
        pictures["quicklook.png"] = look.resize(look.size, Image.Resampling.NEAREST, (0, 0, columns, rows))
    if product.labels is not None:
        pictures["map.png"] = map_image(product.labels, product.classes)
    if product.confidence is not None:
        pictures["confidence.png"] = layer_image(product.confidence)
    for name, image in pictures.items():
        image.save(folder / name)
    return list(pictures)
