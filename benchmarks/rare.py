"""Rare targets under the default recipe: implanted ones in two scenes, and real aircraft.

python -m benchmarks.rare [coast] [fields] [aircraft] [--seeds N] [--labels N...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage
from sklearn.metrics import average_precision_score, precision_recall_curve

from orbayes.flight import Capture, Model, classify, read_product
from orbayes.flight.core.downlink import classified
from orbayes.ground import load_training_set, train
from orbayes.ground.training.recipe import default_recipe
from rigs.reference_data import REFERENCE_DATA

SIDE, CAPTURES = 256, 4
SENTINEL_2 = (443, 490, 560, 665, 705, 740, 783, 842, 865, 945, 1375, 1610, 2190)
FIGURE = Path(__file__).resolve().parents[1] / "docs" / "images" / "aircraft.png"


def bump(nm, centre, width):
    return np.exp(-(((nm - centre) / width) ** 2))


def coast(number, rng):
    """Modelled sea, land and cloud in the shapes of HYPSO-2's maps; their classes; and a bloom."""
    nm, maps = np.linspace(400, 800, 60), np.load(REFERENCE_DATA / "hypso" / "hypso2_maps.npz")
    maps = maps[max(maps, key=lambda key: maps[key].size)][:, : 2 * SIDE : 2, : 2 * SIDE : 2]
    mixed = [each for each in maps if min((each == k).mean() for k in (1, 2, 3)) > 0.05]
    classes = mixed[number].astype(np.int16)

    def field(smoothness):
        values = ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), smoothness)
        return (1 / (1 + np.exp(-values / values.std())))[..., None]

    sea = 0.015 + 0.03 * bump(nm, 440, 90) + 0.03 * field(12) ** 2 * bump(nm, 580, 110) + 0.01 * field(2)
    leaves, green = 0.03 + 0.05 * bump(nm, 550, 35) + 0.35 / (1 + np.exp((715 - nm) / 12)), field(3)
    land = (green * leaves + (1 - green) * (0.06 + 0.2 * (nm - 400) / 400)) * (0.6 + 0.8 * field(2))
    cloud = (0.3 + 0.5 * field(4)) * np.ones_like(nm)
    shares = [ndimage.gaussian_filter((classes == k) * 1.0, 0.7)[..., None] for k in (1, 2, 3)]
    bloom = 0.015 + 0.012 * bump(nm, 440, 90) + 0.035 * bump(nm, 555, 35) + 0.03 * bump(nm, 708, 18)
    return shares[0] * cloud + shares[1] * land + shares[2] * sea, classes, bloom


def fields(number, rng):
    """Quarters of a real Sentinel-2 scene of a flood, and the bluest artificial material that USGS lists."""
    scene, library = (
        np.load(REFERENCE_DATA / name) for name in ("captures/flood_spain_s2.npz", "library_usgs.npz")
    )
    part = np.s_[number // 2 * SIDE :, number % 2 * SIDE :]
    cube, classes = (scene[key].reshape(512, 512, -1)[part][:SIDE, :SIDE] for key in ("cube", "labels"))
    materials = np.array(
        [np.interp(SENTINEL_2, library["nm"], each) for each in library["x"][library["y"] == 0]]
    )
    tarpaulin = materials[np.nanargmax(materials[:, 1] - materials[:, 3])]
    tarpaulin[9:11] *= 0.3, 0.005  # water vapour
    return cube / 1e4, classes[..., 0].astype(np.int16), tarpaulin


def as_seen(cube, fill, target, rng):
    """Each of the target's pixels differs by 10% in brightness. All pixels get a camera's noise."""
    cube = cube + fill[..., None] * (target * rng.normal(1, 0.1, (*fill.shape, 1)) - cube)
    return (1e4 * cube + rng.normal(0, 20, cube.shape)).clip(1).astype(np.uint16)


def scattered(allowed, rng):
    """0.1% of a capture: a patch of 25 pixels (1), a line of 20 (2) and 21 lone pixels (3)."""
    kinds = np.zeros(allowed.shape, int)
    shapes = [np.indices((5, 5)).reshape(2, -1), np.array([np.arange(20) // 2, np.arange(20)])]
    for kind, shape in [(1, shapes[0]), (2, shapes[1]), *[(3, np.zeros((2, 1), int))] * 21]:
        while True:
            place = tuple(shape + rng.integers(SIDE - 20, size=(2, 1)))
            if allowed[place].all() and not ndimage.binary_dilation(kinds, iterations=4)[place].any():
                kinds[place] = kind
                break
    return kinds


def trained(cube, labels, seed):
    with tempfile.TemporaryDirectory() as folder:
        recipe = default_recipe().changed(seed=seed, student=False)
        train(
            load_training_set(cube, labels, seed=seed),
            Path(folder, "run"),
            recipe,
            report=False,
            progress=False,
        )
        return Model.load(Path(folder, "run", "sparse.orb"))


def implants(scene, taught_by, seed):
    rng = np.random.default_rng(seed)
    cube, classes, target = scene(0, rng)
    host = (lambda classes: classes == 3) if scene is coast else (lambda classes: classes > 0)
    rows, columns = np.indices(classes.shape)
    centre = np.unravel_index(
        ndimage.distance_transform_edt(np.pad(host(classes)[1:-1, 1:-1], 1)).argmax(), rows.shape
    )
    fill = np.zeros(classes.shape)
    fill.flat[np.argsort(np.hypot(rows - centre[0], columns - centre[1]), axis=None)[:taught_by]] = 1
    # A fifth of the ground is labelled, in squares.
    labels = classes * np.kron(rng.random((SIDE // 8,) * 2) < 0.2, np.ones((8, 8), np.int16))
    model = trained(as_seen(cube, fill, target, rng), np.where(fill > 0, 9, labels), seed)
    index = len(model.description.classes) - 1
    for strength in (1, 0.5):
        found, false, same, kept = [], [], [], []
        for number in range(1, CAPTURES):
            cube, classes, _ = scene(number, rng)
            kinds = scattered(host(classes), rng)
            capture = Capture.from_array(as_seen(cube, strength * (kinds > 0), target, rng))
            products = []
            for budget in (None, 1000):
                with classified(model, capture, Path(tempfile.gettempdir()), downlink=budget) as maps:
                    products.append((read_product(maps.product()).labels == index, maps.patches(index)))
            (mapped, patches), (small, small_patches) = products
            numbered, count = ndimage.label(mapped, np.ones((3, 3)))
            found.append([mapped[kinds > 0].mean(), *(mapped[kinds == kind].mean() for kind in (1, 2, 3))])
            false.append(count - len(np.unique(numbered[mapped & (kinds > 0)])))
            kept.append(small[kinds > 0].mean())
            same.append(patches == small_patches)
        whole, patch, line, lone = 100 * np.mean(found, axis=0)
        print(
            f"{scene.__name__}, {taught_by} labels, seed {seed}, strength {strength}: found {whole:.0f}% "
            f"(patch {patch:.0f}, line {line:.0f}, lone {lone:.0f}), {100 * np.mean(kept):.0f}% in 1 kB; "
            f"false patches {false}; the same alert: {all(same)}; rare {model.smoothing.rare}",
            flush=True,
        )


def peers(cube, target):
    """The matched filter and ACE, each with the mean and covariance of the capture that it searches."""
    pixels = cube.reshape(-1, cube.shape[2]).astype(float)
    variances, axes = np.linalg.eigh(np.cov(pixels.T))
    whitening = axes / np.sqrt(variances + 1e-9 * variances[-1])
    white, signal = ((values - pixels.mean(axis=0)) @ whitening for values in (pixels, target))
    return {"Matched filter": white @ signal, "ACE": white @ signal / np.linalg.norm(white, axis=1)}


def aircraft(seeds):
    import matplotlib.pyplot as plt

    data = np.load(REFERENCE_DATA / "captures" / "aircraft_aviris.npz")
    figure, plots = plt.subplots(1, 2, figsize=(9, 3.9), sharey=True, layout="constrained")
    for (source, other), plot in zip(((0, 1), (1, 0)), plots, strict=True):
        cube, known, truth = data["cubes"][source], data["labels"][source], data["labels"][other].ravel() == 2
        areas = {}
        for seed in range(seeds):
            rng, labels = np.random.default_rng(seed), np.zeros(known.shape, np.uint8)
            for value, count in ((1, 1000), (2, 10)):
                labels.flat[rng.choice(np.flatnonzero(known == value), count, replace=False)] = value
            found = classify(trained(cube, labels, seed), data["cubes"][other], probabilities=True)
            scores = {"Orbayes": found.probabilities[..., 1].ravel()}
            scores |= peers(data["cubes"][other], cube[labels == 2].mean(axis=0))
            for colour, (name, score) in enumerate(scores.items()):
                precision, recall, _ = precision_recall_curve(truth, score)
                plot.plot(recall, precision, f"C{colour}", linewidth=1, label=None if seed else name)
                areas.setdefault(name, []).append(round(average_precision_score(truth, score), 2))
            mapped = found.labels.ravel() == 1
            point = mapped[truth].mean(), truth[mapped].sum() / max(mapped.sum(), 1)
            plot.plot(*point, "C0o", label=None if seed else "Orbayes' map")
            print(
                f"aircraft {source} to {other}, seed {seed}: recall {point[0]:.2f}, precision {point[1]:.2f}"
            )
        print(f"aircraft {source} to {other}: average precision {areas}", flush=True)
        plot.set(xlabel="Recall", title=f"Taught on crop {source + 1}, tried on crop {other + 1}")
    plots[0].set_ylabel("Precision")
    figure.legend(*plots[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(FIGURE, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["coast", "fields", "aircraft"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--labels", type=int, nargs="+", default=[1, 10, 200], help="pixels of the target")
    arguments = parser.parse_args()
    for scene in (coast, fields):
        for taught_by in arguments.labels * (scene.__name__ in arguments.tasks):
            for seed in range(arguments.seeds):
                implants(scene, taught_by, seed)
    if "aircraft" in arguments.tasks:
        aircraft(arguments.seeds)
