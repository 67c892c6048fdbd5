"""The splits on which accuracy is measured, loaded as `orbayes train` would load them.

thesis, scarce   Indian Pines at random: see `IndianPines.split` and `scarce_split`.
disjoint         Indian Pines, separate parts of fields.
enmap            The Potsdam tiles as their CSV files divide them, or one fold of a cross-validation.
salinas_a        Blocks of 16 pixels.
sentinel2        Date 3 in blocks of 20 pixels, without class 1 (11 pixels).
landsat          Whole polygons, all touched pixels.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from orbayes.ground.dataset.indian_pines import Split, load_indian_pines
from orbayes.ground.dataset.loading import load_training_set
from orbayes.ground.dataset.sources import SceneSource, find_scenes
from orbayes.ground.dataset.training_set import TrainingSet
from orbayes.ground.labels import open_labels
from orbayes.ground.labels.classes import UNLABELLED
from orbayes.ground.scenes import match_bands, open_scene
from orbayes.ground.scenes.options import FileOrArray, LabelOptions, SceneOptions
from rigs.reference_data import REFERENCE_DATA

ENMAP_FOLDS = 3

# Polygons in file order, from 0. The three that are in no list lie where the scene has no data.
_LANDSAT_POLYGONS = {
    "training": (0, 4, 8, 12, 15, 19, 22, 29, 33),
    "validation": (2, 7, 10, 14, 17, 21, 25, 31),
    "test": (1, 6, 9, 11, 13, 16, 18, 20, 23, 27, 30, 32),
}


@dataclass(frozen=True)
class TestScene:
    """A cube like a `Tile`'s, and test labels as indices into the training set's classes, or UNLABELLED."""

    __test__ = False

    cube: NDArray[np.float32]
    labels: NDArray[np.int16]
    name: str


@dataclass(frozen=True)
class ReferenceSplit:
    training_set: TrainingSet
    tests: tuple[TestScene, ...]


def reference_split(
    name: str, seed: int = 0, fold: int | None = None, folds: int = ENMAP_FOLDS
) -> ReferenceSplit:
    """`seed` draws the random splits and any validation that a split does not fix. `fold` is for EnMAP."""
    if name in ("thesis", "scarce", "disjoint"):
        return _indian_pines(name, seed)
    if name == "enmap":
        return _enmap(seed, fold, folds)
    return {"salinas_a": _salinas_a, "sentinel2": _sentinel2, "landsat": _landsat}[name]()


def few_labels_split(labels: int, seed: int) -> ReferenceSplit:
    """The disjoint split, with at most so many random training `labels` a class."""
    split, random = _disjoint(), np.random.default_rng(seed)
    few = np.zeros_like(split.training)
    for land in split.classes:
        few.flat[random.permutation(np.flatnonzero(split.training == land.id))[:labels]] = land.id
    return _of_pines(replace(split, training=few), seed)


def _indian_pines(name: str, seed: int) -> ReferenceSplit:
    splits = {"thesis": load_indian_pines().split, "scarce": scarce_split, "disjoint": lambda _: _disjoint()}
    return _of_pines(splits[name](seed), seed)


def scarce_split(seed: int = 0) -> Split:
    """10% of each of the 16 classes of Indian Pines trains, at least 3 pixels."""
    pines, random = load_indian_pines(), np.random.default_rng(seed)
    trains = np.zeros(pines.labels.shape, bool)
    for land in pines.classes:
        own = np.flatnonzero(pines.labels == land.id)
        trains.flat[random.permutation(own)[: max(round(0.1 * len(own)), 3)]] = True
    return Split(pines.labels * trains, pines.labels * ~trains, pines.classes)


def _disjoint() -> Split:
    maps = (np.load(REFERENCE_DATA / "indian_pines" / f"disjoint_{part}.npy") for part in ("train", "test"))
    return Split(*maps, load_indian_pines().classes)


def _of_pines(split: Split, seed: int) -> ReferenceSplit:
    pines = load_indian_pines()
    return _with_tests(pines.training_set(split, seed), find_scenes(pines.cube, split.test))


def _enmap(seed: int, fold: int | None, folds: int) -> ReferenceSplit:
    folder = REFERENCE_DATA / "enmap_potsdam"
    if fold is None:
        loaded = load_training_set(folder / "train_files.csv", validation=folder / "validation_files.csv")
        return _with_tests(loaded, find_scenes(folder / "test_files.csv"))
    tiles = sorted((folder / "images").glob("*.tif"))
    tested = tiles[fold::folds]
    loaded = load_training_set([tile for tile in tiles if tile not in tested], folder / "labels", seed=seed)
    return _with_tests(loaded, find_scenes(tested, folder / "labels"))


def _salinas_a() -> ReferenceSplit:
    folder = REFERENCE_DATA / "salinas_a"
    with open_scene(folder / "SalinasA_gt.mat") as truth:
        parts = checkerboard(truth.read()[..., 0], side=16)
    return _given([folder / "SalinasA_corrected.mat"], parts, SceneOptions(), "blocks of 16 x 16 pixels")


def _sentinel2() -> ReferenceSplit:
    folder = REFERENCE_DATA / "slovenia_s2"
    truth = np.load(folder / "LULC.npy")[..., 0]
    parts = checkerboard(truth * (truth != 1), side=20)
    return _given(
        [folder / "REFERENCE_SCENES.npy"], parts, SceneOptions(indices=[3]), "blocks of 20 x 20 pixels"
    )


def _landsat() -> ReferenceSplit:
    folder = REFERENCE_DATA / "nc_landsat7"
    bands = sorted(folder.glob("lsat7_2000_*.tif"))
    (polygons,) = open_labels([folder / "landsat96_polygons.shp"], LabelOptions(all_touched=True))
    with open_scene(bands) as scene:
        placed = polygons.place(scene.grid, scene.grid.whole)
    ids = np.array([land.id for land in polygons.classes])[placed.classes] * (placed.classes >= 0)
    parts = {part: ids * np.isin(placed.features, chosen) for part, chosen in _LANDSAT_POLYGONS.items()}
    return _given(bands, parts, SceneOptions(stack=True), "whole polygons")


def checkerboard(truth: NDArray, side: int) -> dict[str, NDArray]:
    """A checkerboard: one colour tests, and a quarter of the other validates."""
    down, across = np.indices(truth.shape) // side
    test = (down + across) % 2 == 1
    validation = (down % 2 == 1) & ((down + across) % 4 == 0)
    return {"training": truth * (~test & ~validation), "validation": truth * validation, "test": truth * test}


def _given(
    files: list[FileOrArray], parts: dict[str, NDArray], options: SceneOptions, method: str
) -> ReferenceSplit:
    loaded = load_training_set(
        files, parts["training"], validation=parts["validation"], scene_options=options
    )
    return _with_tests(replace(loaded, validation_method=method), find_scenes(files, parts["test"], options))


def _with_tests(training_set: TrainingSet, sources: list[SceneSource]) -> ReferenceSplit:
    description = training_set.description
    tests = []
    for source in sources:
        (labels,) = open_labels([source.labels], known=description.classes)
        if labels.classes != description.classes:
            raise ValueError(f"{source.name} tests a class that training lacks, which would go unscored.")
        with source.open() as scene:
            cube = match_bands(scene, description).floats()
            truth = np.where(np.isnan(cube[..., 0]), np.int16(UNLABELLED), labels.on(scene.grid))
        tests.append(TestScene(cube, truth, source.name))
    return ReferenceSplit(training_set, tuple(tests))
