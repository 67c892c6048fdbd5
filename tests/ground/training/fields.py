"""A small scene of square fields, whose truth is known everywhere."""

import numpy as np

from orbayes.flight import Model, classify
from orbayes.ground.dataset.loading import load_training_set
from orbayes.ground.training.pipeline import train
from orbayes.ground.training.recipe import quick_recipe
from rigs.class_ids import class_ids

IDS = np.array([2, 5, 7, 11])
BRIEF = quick_recipe().changed(
    effort=0.1,
    teacher={"hidden": (32, 24), "batch": 64},
    features={"context_radii": (1, 3)},
    regularisation={"noise": 0.05, "weight_decay": 0},
    context="always",
)


def fields(side=32, bands=12, noise=150, seed=0):
    """The cube and its class ids. Every seed has the same four spectra."""
    random = np.random.default_rng(seed)
    spectra = np.random.default_rng(bands).uniform(1000, 2000, (len(IDS), bands))
    down, across = np.indices((side, side)) // 8
    classes = (down * 2 + across + seed) % len(IDS)
    cube = spectra[classes] + random.normal(0, noise, (side, side, bands))
    return cube.round().clip(1).astype(np.uint16), IDS[classes]


def some_of(truth, share=0.3, seed=0):
    return truth * (np.random.default_rng(seed).random(truth.shape) < share)


def trained(folder, cube, labels, recipe=BRIEF, **options):
    options = {"report": False, "progress": False, **options}
    return train(load_training_set(cube, labels), folder, recipe, **options)


def mapped(path, cube, **options):
    model = Model.load(path)
    return class_ids(model)[classify(model, cube, **options).labels]
