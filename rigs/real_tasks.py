"""Ten tasks in which real captures train, and other real captures are scored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from orbayes.ground import TrainingSet, load_training_set
from orbayes.ground.scenes import open_scene
from rigs.reference_data import REFERENCE_DATA

SENTINEL_2 = {  # nanometres
    **{"B1": 443, "B2": 492, "B3": 560, "B4": 665, "B5": 704, "B6": 740, "B7": 783, "B8": 833, "B8A": 865},
    **{"B9": 945, "B10": 1374, "B11": 1614, "B12": 2202},
}
LANDSAT_7 = (485, 560, 660, 835, 1650, 2220)
_OAK, _PINE = 15, 13


@dataclass(frozen=True)
class LabelledCapture:
    """A cube, or a table shaped (N, 1, bands), with class ids in which 0 means none."""

    cube: NDArray
    ids: NDArray


@dataclass(frozen=True)
class Fold:
    """Its values are reflectance times `scale`."""

    training: tuple[LabelledCapture, ...]
    tests: tuple[LabelledCapture, ...]
    wavelengths: Sequence[float]
    scale: float = 10_000

    def training_set(self, seed: int = 0, *, bare: bool = False) -> TrainingSet:
        """As from files with wavelengths or, if `bare`, from plain arrays."""
        loaded = load_training_set([c.cube for c in self.training], [c.ids for c in self.training], seed=seed)
        if bare:
            return loaded
        bands = zip(loaded.description.bands, self.wavelengths, strict=True)
        stated = tuple(replace(band, wavelength=float(wavelength)) for band, wavelength in bands)
        return replace(loaded, description=replace(loaded.description, bands=stated))


def slovenia_dates() -> list[LabelledCapture]:
    """Dates 0 and 1 are cloud. Class 1 has 11 pixels, and is left out."""
    truth = np.load(REFERENCE_DATA / "slovenia_s2/LULC.npy")[..., 0]
    cubes = np.load(REFERENCE_DATA / "slovenia_s2/REFERENCE_SCENES.npy")
    return [LabelledCapture(cube, truth * (truth != 1)) for cube in cubes]


def _slovenia() -> list[Fold]:
    dates = slovenia_dates()
    return [Fold((dates[2],), (dates[3], dates[4]), tuple(SENTINEL_2.values()), scale=1)]


def _landsat() -> list[Fold]:
    """The cloud mask only chooses the pixels to score. The model gets the capture as it is."""
    stored = np.load(REFERENCE_DATA / "captures/landsat7_two_dates.npz")
    first, second = stored["cubes"]
    clear = stored["labels"] * (stored["fmask"][1] == 0)
    return [Fold((LabelledCapture(first, stored["labels"]),), (LabelledCapture(second, clear),), LANDSAT_7)]


def _each_in_turn(file: str) -> list[Fold]:
    """A glacier has two captures, which are left out together."""
    stored = dict(np.load(REFERENCE_DATA / "captures" / file))
    captures = {
        name: LabelledCapture(*(stored[key][stored["capture"] == name][:, None] for key in "xy"))
        for name in np.unique(stored["capture"])
    }
    named = [SENTINEL_2[name.replace("B0", "B")] for name in stored.get("bands", ())]
    return [
        Fold(
            tuple(each for name, each in captures.items() if not name.startswith(place)),
            tuple(each for name, each in captures.items() if name.startswith(place)),
            named or stored["wavelengths_nm"],
        )
        for place in dict.fromkeys(name.split("_")[0] for name in captures)
    ]


def _table(spectra: NDArray, ids: NDArray) -> LabelledCapture:
    """Shuffled, so that no pixel learns anything from its neighbours in the list."""
    order = np.random.default_rng(0).permutation(len(ids))
    return LabelledCapture(spectra[order, None], ids[order, None])


def santa_barbara(trained: int, scored: Sequence[int]) -> list[Fold]:
    """Captures 0 to 2 are flight lines, and 3 is field spectra. Only the trained classes are scored."""
    stored = dict(np.load(REFERENCE_DATA / "captures/santa_barbara_aviris.npz"))
    spectra, ids, capture = stored["x"][:, stored["good_bands"]], stored["y"], stored["capture"]
    trains = capture == trained
    is_new = ~np.isin(stored["polygon"], stored["polygon"][trains]) | (3 in (trained, *scored))
    tested = (is_new & np.isin(ids, ids[trains]) & (capture == each) for each in scored)
    tests = tuple(_table(spectra[chosen], ids[chosen]) for chosen in tested)
    return [Fold((_table(spectra[trains], ids[trains]),), tests, stored["nm"][stored["good_bands"]])]


def oak_and_pine(trained: int) -> list[Fold]:
    """Site 0 is in Virginia, and 1 in Florida. A site's plots, end to end, are one capture."""
    stored = dict(np.load(REFERENCE_DATA / "captures/idtrees_neon.npz"))
    ids = stored["labels"] * np.isin(stored["labels"], (_OAK, _PINE))
    first, second = (
        LabelledCapture(*(np.concatenate(each[stored["capture"] == site]) for each in (stored["cubes"], ids)))
        for site in (trained, 1 - trained)
    )
    return [Fold((first,), (second,), stored["nm"])]


def potsdam_to_berlin() -> list[Fold]:
    """On Potsdam's sound bands that lie within 3 nm of a sound one of Berlin's."""
    berlin, tiles = dict(np.load(REFERENCE_DATA / "captures/berlin_enmap_sim.npz")), []
    for path in sorted((REFERENCE_DATA / "enmap_potsdam/images").glob("*.tif")):
        with open_scene(path) as scene, open_scene(path.parents[1] / "labels" / path.name) as labels:
            tiles.append((scene.values(), np.nan_to_num(labels.values()[..., 0]).astype(np.uint8)))
            own = np.array([band.wavelength if band.used else np.inf for band in scene.bands])
    gaps = np.abs(own[:, None] - np.where(berlin["good_bands"], berlin["nm"], 0))
    shared = gaps.min(axis=1) <= 3
    cube, ids = (np.concatenate(each) for each in zip(*tiles, strict=True))
    test = LabelledCapture(berlin["cube_0"][..., gaps.argmin(axis=1)[shared]], berlin["labels_0"])
    return [Fold((LabelledCapture(cube[..., shared], ids),), (test,), own[shared])]


def coast(trained: Sequence[int], scored: Sequence[int]) -> list[Fold]:
    stored = dict(np.load(REFERENCE_DATA / "captures/coast_seasons.npz"))
    training, tests = (
        tuple(_table(*(stored[key][stored["capture"] == number] for key in "xy")) for number in numbers)
        for numbers in (trained, scored)
    )
    return [Fold(training, tests, stored["nm"])]


TASKS: dict[str, Callable[[], list[Fold]]] = {
    "Slovenia": _slovenia,
    "Landsat": _landsat,
    "Glaciers": partial(_each_in_turn, "glaciers_s2.npz"),
    "Germany": partial(_each_in_turn, "germany_s2.npz"),
    "Trees": partial(_each_in_turn, "neon_trees.npz"),
    "Flight lines": partial(santa_barbara, 1, (0, 2)),
    "Field spectra": partial(santa_barbara, 3, (0, 1, 2)),
    "Oak and pine": partial(oak_and_pine, 1),
    "Berlin": potsdam_to_berlin,
    "Coast": partial(coast, (19, 20, 21), (15, 17, 22, 23, 24, 25, 26, 28, 29, 30, 31)),
}
