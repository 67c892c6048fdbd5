"""The Indian Pines scene, which ships inside the tensorly package, and the thesis's split of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from tensorly import datasets

from orbayes.ground.dataset.loading import load_training_set
from orbayes.ground.dataset.training_set import TrainingSet
from orbayes.ground.labels.colours import coloured
from orbayes.ground.scenes.formats.rasters import gdal
from orbayes.shared.formats.description import LandClass

CREDIT = (
    "Indian Pines: M. F. Baumgardner, L. L. Biehl and D. A. Landgrebe, Purdue University, 2015, "
    "doi:10.4231/R7RX991C, CC BY 3.0."
)
_NAMES = (
    *("Alfalfa", "Corn-notill", "Corn-mintill", "Corn", "Grass-pasture", "Grass-trees"),
    *("Grass-pasture-mowed", "Hay-windrowed", "Oats", "Soybean-notill", "Soybean-mintill", "Soybean-clean"),
    *("Wheat", "Woods", "Buildings-grass-trees-drives", "Stone-steel-towers"),
)
_BACKGROUND = LandClass(17, "Background", "#d9d9d9")


@dataclass(frozen=True)
class Split:
    """Two maps of class ids, in which 0 means none."""

    training: NDArray[np.uint8]
    test: NDArray[np.uint8]
    classes: tuple[LandClass, ...]


@dataclass(frozen=True)
class IndianPines:
    """145 x 145 pixels of 200 AVIRIS bands, and labels of 16 classes in which 0 is background."""

    cube: NDArray[np.uint16]
    labels: NDArray[np.uint8]
    classes: tuple[LandClass, ...]
    wavelengths: tuple[float, ...]
    credit: str = CREDIT

    def split(self, seed: int = 0) -> Split:
        """As in McGregor (2020): background is class 17, and a random 75% of all pixels train."""
        labels = np.where(self.labels == 0, np.uint8(_BACKGROUND.id), self.labels)
        trains = np.zeros(labels.shape, bool)
        trains.flat[np.random.default_rng(seed).permutation(labels.size)[: round(0.75 * labels.size)]] = True
        return Split(labels * trains, labels * ~trains, (*self.classes, _BACKGROUND))

    def training_set(self, split: Split, seed: int = 0) -> TrainingSet:
        """What `load_training_set` makes of the files of `write`."""
        loaded = load_training_set(self.cube, split.training, seed=seed, classes=split.classes)
        bands = [
            replace(band, wavelength=wavelength)
            for band, wavelength in zip(loaded.description.bands, self.wavelengths, strict=True)
        ]
        return replace(loaded, description=replace(loaded.description, bands=tuple(bands)))

    def write(self, folder: Path, split: Split) -> None:
        """Write ``scene.img`` and ``scene.hdr`` as a camera would, ``training.tif`` and ``test.tif``."""
        folder.mkdir(parents=True, exist_ok=True)
        self.write_capture(folder / "scene.img")
        _write_labels(folder / "training.tif", split.training, split.classes)
        _write_labels(folder / "test.tif", split.test, split.classes)

    def write_capture(self, path: Path) -> None:
        """Write the cube as BIL, with an ENVI header beside it."""
        rows, columns, bands = self.cube.shape
        self.cube.astype("<u2").transpose(0, 2, 1).tofile(path)
        path.with_suffix(".hdr").write_text(
            f"ENVI\ndescription = {{{self.credit}}}\nsamples = {columns}\nlines = {rows}\nbands = {bands}\n"
            "header offset = 0\nfile type = ENVI Standard\ndata type = 12\ninterleave = bil\nbyte order = 0\n"
            f"wavelength units = Nanometers\nwavelength = {{{', '.join(map(str, self.wavelengths))}}}\n"
        )


@cache
def load_indian_pines() -> IndianPines:
    """The demo's scene, with read-only arrays and wavelengths in nanometres. Nothing is downloaded."""
    bunch = datasets.load_indian_pines()
    cube = np.ascontiguousarray(bunch.tensor, np.uint16)
    labels = np.array(bunch.ticks[0], np.uint8, order="C")
    cube.flags.writeable = labels.flags.writeable = False
    # Coloured before they are named: conventional colours would make half of the classes green.
    numbered = coloured([LandClass(number, "", "") for number in range(1, len(_NAMES) + 1)])
    classes = tuple(replace(land, name=name) for land, name in zip(numbered, _NAMES, strict=True))
    return IndianPines(cube, labels, classes, tuple(bunch.ticks[1]))


def _write_labels(path: Path, labels: NDArray[np.uint8], classes: Sequence[LandClass]) -> None:
    rows, columns = labels.shape
    with gdal(path), rasterio.open(path, "w", "GTiff", columns, rows, 1, dtype="uint8", nodata=0) as file:
        file.write_colormap(1, {land.id: tuple(bytes.fromhex(land.colour[1:])) for land in classes})
        file.update_tags(1, **{f"CLASS_{land.id}": land.name for land in classes})
        file.write(labels, 1)
