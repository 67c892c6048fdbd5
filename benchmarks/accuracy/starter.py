"""Models that learnt no image: starter models on real and modelled captures, and a model of field spectra."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.accuracy import hypso
from benchmarks.accuracy.flown import accuracy_of, trained
from benchmarks.accuracy.hypso import CLOUD, LAND, SHADOW, WATER
from benchmarks.studies.section import Section
from benchmarks.studies.study import Cell, Results, Scale, Study
from orbayes.flight import Capture, Model, classify
from orbayes.ground import (
    Recipe,
    Run,
    load_training_set,
    starter_recipe,
    starter_training_set,
    suggest,
    update,
)
from orbayes.ground.training.recipe import quick_recipe
from rigs.class_ids import class_ids
from rigs.real_tasks import LANDSAT_7, SENTINEL_2, santa_barbara, slovenia_dates
from rigs.reference_data import REFERENCE_DATA

_PEERS = Path(__file__).parents[2] / "build/cloud-peers/bin/python"
_LANDSAT = tuple(zip(LANDSAT_7, (70, 80, 60, 140, 200, 270), strict=True))  # nanometres, and widths
_SENTINEL = tuple(
    zip(SENTINEL_2.values(), (21, 66, 36, 31, 15, 15, 20, 106, 21, 20, 31, 91, 175), strict=True)
)
_LABELS, _DRAWS = 20, 2


def _starter(cache: Path, bands: tuple[tuple[float, float], ...], recipe: Recipe) -> Run:
    """From wavelengths and widths alone, for reflectance times 10,000. Without any, for HYPSO-1."""
    with TemporaryDirectory() as folder:
        camera = Path(folder, "camera.csv")
        camera.write_text(
            "wavelength,width,gain,offset\n" + "".join(f"{at},{wide},1e-4,0\n" for at, wide in bands)
        )
        if not bands:
            hypso.write_camera_file(camera)
        return trained(cache, starter_training_set(camera, seed=recipe.seed), recipe)


def _mapped(run: Run, capture: Any) -> tuple[NDArray, NDArray]:
    result = classify(model := Model.load(run.sparse), capture)
    return class_ids(model)[result.labels], 100 * result.confidence


def _percent(holds: NDArray) -> float:
    return 100 * float(holds.mean())


def _landsat(bands: int) -> tuple[NDArray, NDArray]:
    stored = np.load(REFERENCE_DATA / "captures/clouds_landsat5.npz")
    ids = np.array([0, SHADOW, WATER, hypso.SNOW, LAND, CLOUD], np.uint8)[stored["labels"]]
    return np.ascontiguousarray(stored["cube"][..., :bands]), ids


def _cloud_scores(ids: NDArray, truth: NDArray) -> dict[str, float]:
    three = (np.where(np.isin(each, (CLOUD, SHADOW)), each, 0) for each in (ids, truth))
    return {"three": _percent(np.equal(*three)), "cloud": _percent((ids == CLOUD) == (truth == CLOUD))}


def starter_on_landsat(cache: Path, bands: int, recipe: Recipe) -> dict[str, float]:
    cube, truth = _landsat(bands)
    ids, confidence = _mapped(_starter(cache, _LANDSAT[:bands], recipe), cube)
    return {
        "four": _percent(ids == truth),
        "confidence": float(confidence.mean()),
        **_cloud_scores(ids, truth),
    }


def starter_on_sentinel(cache: Path, recipe: Recipe) -> dict[str, Any]:
    run, flood = _starter(cache, _SENTINEL, recipe), np.load(REFERENCE_DATA / "captures/flood_spain_s2.npz")
    (ids, confidence), labels = _mapped(run, flood["cube"]), flood["labels"]
    return {
        "water": _percent(((ids == WATER) == (labels == 2))[labels > 0]),
        "confidence": float(confidence[labels > 0].mean()),
        "dates": [_percent(_mapped(run, date.cube * 1e4)[0] == CLOUD) for date in slovenia_dates()],
    }


def starter_updated(cache: Path, draw: int, recipe: Recipe) -> dict[str, float]:
    """Labels are suggested in one half of the flood, and the other half is scored."""
    run, flood = _starter(cache, _SENTINEL, recipe), np.load(REFERENCE_DATA / "captures/flood_spain_s2.npz")
    cubes, truths = (
        np.split(flood["cube"], 2),
        np.split(np.array([0, LAND, WATER], np.uint8)[flood["labels"]], 2),
    )
    (known, scored), labels = (draw % 2, 1 - draw % 2), np.zeros_like(truths[0])
    picks = suggest(run, cubes[known], _LABELS, among=truths[known] > 0, seed=draw)
    labels[picks.rows, picks.columns] = truths[known][picks.rows, picks.columns]
    with TemporaryDirectory() as folder:
        new = Model.load(update(run, cubes[known], labels, folder, progress=False).sparse)
    models = {"before": Model.load(run.sparse), "after": new}
    return {name: accuracy_of(model, cubes[scored], truths[scored]) for name, model in models.items()}


def starter_on_hypso(cache: Path, recipe: Recipe) -> dict[str, list[list[float]]]:
    """For each kind of capture, (ideal and flawed camera, skies) accuracies."""
    run = _starter(cache, (), recipe)

    def right(kind: str, sky: int, is_flawed: bool) -> float:
        with TemporaryDirectory() as folder:
            truth = hypso.write_capture(header := Path(folder, "capture.hdr"), kind, sky, is_flawed=is_flawed)
            return _percent(_mapped(run, Capture.open(header))[0] == truth)

    skies = range(len(hypso.SKIES))
    return {
        kind: [[right(kind, sky, flawed) for sky in skies] for flawed in (False, True)]
        for kind in hypso.CAPTURES
    }


def field_spectra_alone(cache: Path, recipe: Recipe) -> dict[str, float]:
    (fold,) = santa_barbara(3, (0, 1, 2))
    rows = np.c_[fold.training[0].ids, fold.training[0].cube[:, 0]]
    with TemporaryDirectory() as folder:
        header = ",".join(["class", *map(str, fold.wavelengths)])
        np.savetxt(library := Path(folder, "field.csv"), rows, "%g", ",", header=header, comments="")
        run = trained(cache, load_training_set(library, seed=recipe.seed), recipe)
    ids, confidence = (
        np.concatenate(e) for e in zip(*(_mapped(run, t.cube) for t in fold.tests), strict=True)
    )
    truth = np.concatenate([test.ids for test in fold.tests])
    return {"spectra": len(rows), "right": _percent(ids == truth), "confidence": float(confidence.mean())}


def cloud_peer(cache: Path, peer: str) -> dict[str, Any]:
    def masked(reflectance: NDArray) -> NDArray:
        with TemporaryDirectory() as folder:
            np.save(source := Path(folder, "in.npy"), reflectance)
            script, target = Path(__file__).with_name("cloud_peers.py"), Path(folder, "out.npy")
            subprocess.run([_PEERS, "-P", script, peer, source, target], check=True)
            return np.load(target)

    scenes = {count: _landsat(count) for count in (6, 4) if peer == "ukis-csmask"}
    record = {str(count): _cloud_scores(masked(cube / 1e4), truth) for count, (cube, truth) in scenes.items()}
    return record | {"dates": [_percent(masked(date.cube) == CLOUD) for date in slovenia_dates()]}


def _cells(scale: Scale) -> dict[Any, Cell]:
    recipe = starter_recipe().changed(student=False, effort=scale.choose(1, 0.05))
    cells: dict[Any, Cell] = {
        "sentinel": Cell(starter_on_sentinel, recipe),
        "hypso": Cell(starter_on_hypso, recipe),
        "library": Cell(field_spectra_alone, scale.choose(Recipe(), quick_recipe()).changed(student=False)),
    }
    cells |= {("landsat", bands): Cell(starter_on_landsat, bands, recipe) for bands in (6, 4)}
    cells |= {("update", draw): Cell(starter_updated, draw, recipe) for draw in range(_DRAWS)}
    return cells | {peer: Cell(cloud_peer, peer) for peer in scale.choose(("s2cloudless", "ukis-csmask"), ())}


def _write(section: Section, results: Results) -> None:
    if not results.keys() >= _cells(Scale(quick=True)).keys():
        return

    def shown(*values: float | None) -> list[str]:
        return ["" if value is None else f"{value:.1f}" for value in values]

    section.text("""These [starter models](first-day.md) learnt only simulated pixels. Their camera files give
        the bands' wavelengths and widths. Each figure is the sparse model's, for one seed, and unknown counts
        as wrong. The simulator was developed with all the captures below in view, so they are no blind
        test. The two peers learnt from labelled images, and the Landsat scene comes with ukis-csmask.""")
    rows, csmask = [], results.get("ukis-csmask")
    for bands in (6, 4):
        ours = results["landsat", bands]
        rows.append(
            [f"Starter, {bands} bands", *shown(*map(ours.get, ("four", "confidence", "three", "cloud")))]
        )
        if csmask:
            rows.append([f"ukis-csmask, {bands} bands", *shown(None, None, *csmask[str(bands)].values())])
    section.table(["Landsat 5", "Four classes", "Confidence", "Cloud, shadow or clear", "Cloud or not"], rows)
    dates = {"Starter": results["sentinel"]} | {
        p: results[p] for p in ("s2cloudless", "ukis-csmask") if p in results
    }
    section.table(
        ["Slovenia: share called cloud", "Overcast", "Thin cloud", "Clear", "Clear", "Clear"],
        [[name, *shown(*record["dates"])] for name, record in dates.items()],
    )
    flood, library = results["sentinel"], results["library"]
    updates = " and ".join(
        "from {before:.1f} to {after:.1f}%".format(**results["update", n]) for n in range(_DRAWS)
    )
    section.text(f"""On the Sentinel-2 flood in Spain, water is told from the rest at {flood["water"]:.1f}%,
        with a confidence of {flood["confidence"]:.1f}%. An update with {_LABELS} suggested labels from one
        half of that scene takes the other half's accuracy as water or land {updates}. A model of Santa
        Barbara's {library["spectra"]} field spectra alone maps their five classes on its three flight lines
        at {library["right"]:.1f}%, with a confidence of {library["confidence"]:.1f}%.""")
    section.text(f"""The next captures are **modelled**, for the real calibration of HYPSO-1 under
        {len(hypso.SKIES)} skies from libRadtran, with suns 20 to 70° high and clouds of optical depth 6 to
        30. Land and snow are from the USGS library, and the sea is three usual curves. Headers declare the
        sun and the exposure. Pixels are pure and clouds have sharp edges, which flatters any method.""")
    section.table(
        [
            "Five classes: mean (least) over the skies",
            "Ideal camera",
            "Real gains, stripes and smile, shifted 1 nm",
        ],
        [
            [kind, *(f"{np.mean(e):.1f} ({min(e):.1f})" for e in both)]
            for kind, both in results["hypso"].items()
        ],
    )


STUDY = Study("starter", "The first day, with no labels", _cells, _write)
