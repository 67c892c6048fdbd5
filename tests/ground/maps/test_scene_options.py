"""Scenes in other units or with fill, from the command line to the map."""

from dataclasses import replace

import numpy as np
import pytest

from orbayes.ground.scenes import open_scene
from orbayes.ground.scenes.matching import match_bands
from orbayes.shared import Band
from tests.ground.maps.fields import orbayes, read_tif, save_tif


def test_landsats_counts_become_a_models_with_their_scale_and_offset(desk):
    model, cube, _ = desk
    counts = ((cube / 10_000 + 0.2) / 0.0000275).round().astype(np.uint16)
    description = replace(model.description, bands=(Band(gain=1e-4),) * 4)
    matched = match_bands(open_scene(counts, scale=0.0000275, offset=-0.2), description)
    np.testing.assert_allclose(matched.values(), cube, atol=0.14)


@pytest.mark.parametrize(("fill", "tag"), [(np.finfo(np.float32).min, -3.4e38), (2.0**31, None)])
def test_a_huge_fill_gets_no_class_whether_it_is_tagged_or_not(desk, fill, tag):
    cube = desk[1].astype(np.float32)
    cube[:8] = np.nan
    save_tif("clean.tif", cube)
    save_tif("filled.tif", np.nan_to_num(cube, nan=fill), nodata=tag)
    orbayes("classify model.orb clean.tif --out true.tif")
    orbayes("classify model.orb filled.tif --out map.tif")
    assert not read_tif("map.tif")[:8].any()
    np.testing.assert_array_equal(read_tif("map.tif"), read_tif("true.tif"))


def test_a_repeated_variable_joins_bands_in_the_order_given(desk):
    np.savez("bands.npz", **dict(zip("dcba", np.moveaxis(desk[1], -1, 0), strict=True)))
    orbayes("classify model.orb bands.npz --out map.npy --variable d --variable c --variable b --variable a")
    orbayes("classify model.orb scene.npy --out true.npy")
    np.testing.assert_array_equal(np.load("map.npy"), np.load("true.npy"))
