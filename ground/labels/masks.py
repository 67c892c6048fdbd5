"""The user's mask: polygons or a raster that leave pixels of a scene out."""

import re
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from orbayes.ground.labels.classes import UNLABELLED
from orbayes.ground.labels.label_file import Labels
from orbayes.ground.labels.opening import label_suffix
from orbayes.ground.labels.rasters import RasterLabels
from orbayes.ground.labels.vectors import VECTOR_SUFFIXES, read_vector_mask
from orbayes.ground.scenes import Scene
from orbayes.ground.scenes.formats.arrays import Wanted
from orbayes.ground.scenes.formats.detection import open_reader
from orbayes.ground.scenes.formats.reader import Reader
from orbayes.ground.scenes.options import FileOrArray, SceneOptions
from orbayes.shared.errors import LabelError

_CLEAR = re.compile(r"(?i)(clear|valid|usable)([ _](pixels?|data|mask))*")
# Not 0, because the edge of the data in a coarser quality layer misses the scene's by a pixel or two.
_LEAST_CLEAR_SHARE = 0.01


def open_mask(source: FileOrArray, index: int | None, options: SceneOptions) -> Labels:
    """Labels of a single class wherever a polygon touches, or a raster is neither 0 nor no-data.

    `index` is the date of a series, and `mask_values` are masked instead, even 0 and the no-data value.
    In a band that is named as the clear or valid pixels, 0 is masked.
    """
    values = options.mask_values
    if label_suffix(source) in VECTOR_SUFFIXES:
        if values is not None or options.mask_band:
            raise LabelError(f"The mask {source} is not a raster. Leave out --mask-values and --mask-band.")
        return read_vector_mask(Path(str(source)))
    opener = partial(open_reader, source, Wanted(index=index, flat=True))
    with closing(opener()) as reader:
        band = _band_of(reader, options.mask_band)
        if values is None and _CLEAR.fullmatch(reader.bands[band].name or ""):
            values = (0,)
    mask = RasterLabels(opener, none=0, band=band, every_value=values is not None)
    is_masked = [values is None or tag.value in values for tag in mask.tags]
    mask.lookup = np.where(is_masked, 0, UNLABELLED).astype(np.int16)
    return mask


def _band_of(reader: Reader, wanted: int | None) -> int:
    """From 0. Of several, PlanetScope's band ``clear`` sums up the others."""
    names = [band.name or "" for band in reader.bands]
    found = (
        [wanted]
        if wanted
        else [n for n, name in enumerate(names, 1) if len(names) == 1 or _CLEAR.fullmatch(name)]
    )
    if not found or found[0] > len(names):
        listing = ", ".join(f"{number} {name}".strip() for number, name in enumerate(names[:20], 1))
        raise LabelError(f"The mask {reader.name} has the bands {listing}. Choose one with --mask-band.")
    return found[0] - 1


def apply_mask(scene: Scene, source: FileOrArray, index: int | None, options: SceneOptions) -> None:
    """Leave out of an open scene what `open_mask` covers.

    A raster is refused if it lies elsewhere. So is one of several values that would leave next to nothing
    without `mask_values`: it is a quality layer such as Sentinel-2's SCL, where clear ground has codes too.
    """
    mask = open_mask(source, index, options)
    scene.warnings += tuple(mask.check(scene.grid))
    if (share := mask.cover(scene.grid)) < 1:
        message = (
            f"The mask {mask.name} covers {share:.0%} of {scene.name}: it has {mask.extent}, and "
            f"the scene has {scene.grid}. Check that it is this scene's own."
        )
        if not share and isinstance(mask, RasterLabels):  # polygons may be those of many scenes
            raise LabelError(message)
        scene.warnings += (message,)
    if options.mask_values is None and isinstance(mask, RasterLabels) and _hides_nearly_all(mask, scene):
        codes = ", ".join(str(tag.value) for tag in mask.tags[:12])
        message = (
            f"The mask {mask.name} leaves out all or nearly all of {scene.name}, because every value "
            f"but 0 is masked and it holds {codes}. If it is a quality layer, name the values to leave out "
            "with --mask-values, such as 3,8,9,10 for the clouds and shadows in Sentinel-2's SCL."
        )
        if len(mask.tags) > 1:
            raise LabelError(message)
        scene.warnings += (message,)
    scene.files += tuple(mask.files)
    scene.mask = lambda grid, window: mask.on(grid, window) != UNLABELLED


def _hides_nearly_all(mask: Labels, scene: Scene) -> bool:
    """Of the pixels that have data. It stops reading as soon as enough of them are clear."""
    clear = masked = 0
    for window in scene.windows() if mask.tags else ():
        covered = mask.on(scene.grid, window) != UNLABELLED
        masked += int(covered.sum())
        if not covered.all():
            clear += int((~covered & ~np.isnan(scene.values(window)).all(axis=-1)).sum())
        if clear >= _LEAST_CLEAR_SHARE * scene.grid.rows * scene.grid.columns:
            return False
    return clear < _LEAST_CLEAR_SHARE * masked
