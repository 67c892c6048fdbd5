"""A small landscape of noisy fields, and a model for it that needs no training."""

import json
import warnings
from functools import cache

import numpy as np
import rasterio
from affine import Affine
from click.testing import CliRunner

from orbayes.flight import Model, Smoothing
from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.commands import main
from orbayes.ground.model.network import FlightNetwork, NoveltyHead
from orbayes.ground.model.packing import pack_model
from orbayes.ground.model.ranges import measure_ranges
from orbayes.shared import Band, Description, LandClass

SPECTRA = np.array([[900, 800, 700, 900], [700, 1000, 900, 700], [800, 700, 1000, 1000]])
NOISE = 110
COLOURS = ("#1b9e77", "#d95f02", "#7570b3")
NAMES = ("forest", "maize", "water")
PLACE = {"crs": "EPSG:32633", "transform": Affine(30, 0, 400_000, 0, -30, 5_800_000)}


def landscape(rows=40, columns=50, seed=0):
    """A uint16 cube and each pixel's class index."""
    row, column = np.indices((rows, columns))
    truth = (row // 9 + column // 13) % len(SPECTRA)
    noise = np.random.default_rng(seed).normal(0, NOISE, (rows, columns, SPECTRA.shape[1]))
    return (SPECTRA[truth] + noise).astype(np.uint16), truth


@cache
def field_model(ids=(1, 2, 3), names=NAMES, novelty=True, lean=0.0, rare=()):
    """The nearest mean spectrum, with a little context. `lean` favours the first class."""
    centres = (SPECTRA - 850) / NOISE
    network = FlightNetwork(
        Description((Band(),) * 4, tuple(map(LandClass, ids, names, COLOURS))),
        Layer(np.eye(4) / NOISE, np.full(4, -850 / NOISE)),
        (Layer(np.hstack([0.8 * centres, 0.2 * centres]), -(centres**2).sum(axis=1) / 2 + [lean, 0, 0]),),
        context_radii=(2,),
        smoothing=Smoothing(rare=rare),
        # The squared distance to a class is chi-squared with 4 degrees of freedom.
        novelty=NoveltyHead(
            Layer(np.eye(4, 8), np.zeros(4)), centres, thresholds=((0.001, np.log(19.5)), (0.1, np.log(8.8)))
        )
        if novelty
        else None,
    )
    return Model(pack_model(network, measure_ranges(network, [landscape()[0].astype(np.float32)])))


def save_model(path, **choices):
    model = field_model(**choices)
    path.write_bytes(model.image)
    return model


def save_tif(path, array, place=PLACE, **profile):
    bands = np.moveaxis(np.atleast_3d(array), -1, 0)
    size = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(path, "w", "GTiff", dtype=bands.dtype, **size, **place, **profile) as dataset,
    ):
        dataset.write(bands)


def read_tif(path):
    with warnings.catch_warnings(action="ignore"), rasterio.open(path) as dataset:
        return np.moveaxis(dataset.read(), 0, -1).squeeze()


def orbayes(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def answer(line, status=0):
    return json.loads(orbayes(f"{line} --json", status).stdout)


def refusal(line):
    return orbayes(line, status=1).stderr


def lay_out(folder):
    """Write a model, a scene and its labels, and return the model, the cube and the labels' indices."""
    cube, truth = landscape()
    np.save(folder / "scene.npy", cube)
    np.save(folder / "labels.npy", truth + 1)
    save_tif(folder / "scene.tif", cube)
    save_tif(folder / "labels.tif", (truth + 1).astype(np.uint8))
    return save_model(folder / "model.orb"), cube, truth
