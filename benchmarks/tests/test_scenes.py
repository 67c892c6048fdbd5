"""The splits on which accuracy is measured."""

import numpy as np
import pytest

from benchmarks.scenes import reference_split, scarce_split
from orbayes.ground.dataset.indian_pines import load_indian_pines
from orbayes.ground.dataset.training_set import count_labels


def test_the_scarce_split_trains_on_a_tenth_of_each_class_and_at_least_three():
    labels, split = load_indian_pines().labels, scarce_split()
    np.testing.assert_array_equal(split.training + split.test, labels)
    sizes = np.bincount(labels.ravel())[1:].tolist()
    assert np.bincount(split.training.ravel())[1:].tolist() == [max(round(size / 10), 3) for size in sizes]


@pytest.mark.parametrize(
    ("name", "classes", "learnt", "tested"),
    [
        ("disjoint", 16, 5538, 4711),
        ("enmap", 6, 5012, 660),
        ("salinas_a", 6, 2828, 2520),
        ("landsat", 6, 1519, 917),
    ],
)
def test_a_reference_split_never_tests_a_pixel_that_it_learns(name, classes, learnt, tested, reference_data):
    split = reference_split(name)
    tiles = split.training_set.tiles
    assert len(split.training_set.description.classes) == classes
    assert np.sum(count_labels(tiles, classes)) == learnt
    assert sum(np.count_nonzero(test.labels >= 0) for test in split.tests) == tested
    for tile, test in ((tile, test) for tile in tiles for test in split.tests if tile.scene == test.name):
        rows, columns = np.nonzero((tile.training >= 0) | (tile.validation >= 0))
        assert (test.labels[rows + tile.origin[0], columns + tile.origin[1]] < 0).all()
