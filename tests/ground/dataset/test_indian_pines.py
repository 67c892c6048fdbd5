from dataclasses import replace

import numpy as np

from orbayes.flight import Capture
from orbayes.ground.dataset.indian_pines import load_indian_pines
from orbayes.ground.dataset.loading import load_training_set

# The published number of pixels in each class.
SIZES = [46, 1428, 830, 237, 483, 730, 28, 478, 20, 972, 2455, 593, 205, 1265, 386, 93]


def test_the_thesis_split_trains_on_three_quarters_of_all_pixels_with_background_as_a_class():
    pines = load_indian_pines()
    split = pines.split()
    assert np.bincount((split.training + split.test).ravel()).tolist() == [0, *SIZES, 145 * 145 - sum(SIZES)]
    assert np.count_nonzero(split.training) == 15_769
    assert (split.training != pines.split(seed=1).training).any()


def test_the_written_files_give_the_same_training_set_and_a_capture(tmp_path):
    pines = load_indian_pines()
    split = pines.split()
    pines.write(tmp_path, split)
    direct, loaded = (
        pines.training_set(split),
        load_training_set(tmp_path / "scene.hdr", tmp_path / "training.tif"),
    )
    assert replace(loaded, tiles=(), input_hashes={}) == replace(direct, tiles=())
    for part in ("cube", "training", "validation"):
        np.testing.assert_array_equal(getattr(loaded.tiles[0], part), getattr(direct.tiles[0], part))
    assert Capture.open(tmp_path / "scene.img").wavelengths == pines.wavelengths
