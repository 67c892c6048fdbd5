"""False alarms and detections of `orbayes change` on Slovenia's clear dates: ``python -m benchmarks.change``.

Models learn from the training blocks of the `sentinel2` split, and its test blocks score them.
"""

import tempfile
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from benchmarks.accuracy.flown import trained
from benchmarks.scenes import checkerboard
from orbayes.flight import Model, read_product, write_product
from orbayes.ground import Recipe, SceneOptions, classify_scene, load_training_set, map_change
from orbayes.ground.evaluation.change import DEFAULT_PRIOR
from rigs.reference_data import REFERENCE_DATA
from rigs.subjects import CACHE

CLEAR_DATES = (2, 3, 4)
DRAWS = 10
PAIRS_A_DRAW = 4
_FIELD_SIDE, _LEAST_FIELD = 10, 25  # pixels; the forest is one patch, so a grid cuts it up

Field = NDArray[np.intp]  # flat indices


def fields_of(truth: NDArray) -> list[Field]:
    """Connected pixels of one class within a cell of a grid."""
    down, across = np.indices(truth.shape) // _FIELD_SIDE
    keys = (down * truth.shape[1] + across) * 256 + truth
    fields = []
    for key in np.unique(keys[truth > 0]):
        patches, count = ndimage.label(keys == key)
        fields += [np.flatnonzero(patches == patch) for patch in range(1, count + 1)]
    return [field for field in fields if field.size >= _LEAST_FIELD]


def swapped(cube: NDArray, truth: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray[np.bool_]]:
    """A cube in which random pairs of fields of different classes have each other's spectra, and where."""
    fields, spectra = fields_of(truth), cube.reshape(truth.size, -1)
    changed, where = spectra.copy(), np.zeros(truth.size, bool)
    for _ in range(PAIRS_A_DRAW):
        free = [field for field in fields if not where[field[0]]]
        pairs = [(a, b) for a, b in combinations(free, 2) if truth.flat[a[0]] != truth.flat[b[0]]]
        one, other = pairs[rng.integers(len(pairs))]
        changed[one], changed[other] = (
            spectra[np.resize(other, one.size)],
            spectra[np.resize(one, other.size)],
        )
        where[one] = where[other] = True
    return changed.reshape(cube.shape), where.reshape(truth.shape)


def called(model: Model, before: NDArray, after: NDArray, prior: float) -> dict[str, NDArray[np.bool_]]:
    """The pixels that each method calls changed."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for date, cube in (("a", before), ("b", after)):
            write_product(model, cube, folder / f"{date}.orbp")
            classify_scene(model, cube, folder / f"{date}-map.npy", probabilities=folder / f"{date}.npy")
        first, second = (read_product(folder / f"{date}.orbp").labels for date in "ab")
        found = {"Plain difference of the maps": first != second}
        for method, suffix in (("`change` on products", ".orbp"), ("`change` on probabilities", ".npy")):
            dates = folder / f"a{suffix}", folder / f"b{suffix}"
            found[method] = (
                map_change(*dates, folder / "out.npy", prior=prior, overwrite=True).probability > 0.5
            )
        return found


@click.command()
@click.option("--prior", default=DEFAULT_PRIOR, show_default=True)
@click.option("--seed", default=0, show_default=True, help="Of training and of the swaps.")
def main(prior: float, seed: int) -> None:
    folder = REFERENCE_DATA / "slovenia_s2"
    dates, truth = folder / "REFERENCE_SCENES.npy", np.load(folder / "LULC.npy")[..., 0]
    parts, cubes = checkerboard(truth * (truth != 1), side=20), np.load(dates)
    tested, pairs = parts["test"] > 0, list(combinations(CLEAR_DATES, 2))
    columns = [
        "Trained on dates",
        "Method",
        *(f"Called, {a} to {b}" for a, b in pairs),
        "Swapped pixels found",
        "Most called, of the whole scene",
    ]
    click.echo(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for seen in ([3], list(CLEAR_DATES)):
        loaded = load_training_set(
            dates, parts["training"], validation=parts["validation"], scene_options=SceneOptions(indices=seen)
        )
        model = Model.load(trained(CACHE / "change", loaded, Recipe(seed=seed, student=False)).sparse)
        rng, alarms, hits = np.random.default_rng(seed), defaultdict(list), defaultdict(list)
        whole = defaultdict(list)
        for a, b in pairs:
            for method, changed in called(model, cubes[a], cubes[b], prior).items():
                alarms[method].append(changed[tested].mean())
                whole[method].append(changed.mean())
            for _ in range(DRAWS):
                cube, where = swapped(cubes[b], parts["test"], rng)
                for method, changed in called(model, cubes[a], cube, prior).items():
                    hits[method].extend(changed[where])
        for method, shares in alarms.items():
            figures = " | ".join(
                f"{share:.1%}" for share in (*shares, np.mean(hits[method]), max(whole[method]))
            )
            click.echo(f"| {', '.join(map(str, seen))} | {method} | {figures} |")


if __name__ == "__main__":
    main()
