"""What the store's tests ask of a satellite's folder and of its products."""

import io

import numpy as np

from orbayes.flight import classify, read_product


def npy_bytes(cube):
    np.save(content := io.BytesIO(), cube)
    return content.getvalue()


def kept(satellite):
    """The content of each file that the camera wrote and that is still on board, by its name."""
    store = satellite.settings.store
    paths = [*store.glob("inbox/*"), *store.glob("captures/*/*")]
    return {path.name: path.read_bytes() for path in paths}


def is_map_of(product, model, cube):
    return np.array_equal(read_product(product).labels, classify(model, cube).labels)
