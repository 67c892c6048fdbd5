"""Modelled captures that cost the core least and most, for a model of Indian Pines."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from benchmarks.accuracy import captures, weather
from benchmarks.accuracy.skies import OWN_SKY
from orbayes.ground import load_indian_pines
from rigs.map_coders import hypso_maps
from rigs.subjects import BANDS, COLUMNS, ROWS, fewer_bands, indian_pines, tiled


def with_cloud_and_sea(rows: int = ROWS) -> NDArray[np.uint16]:
    """A strip of each real HYPSO map in turn says where cloud, land and sea lie."""
    maps = hypso_maps()
    height = -(-rows // len(maps))
    tops = np.linspace(0, maps.shape[1] - height, len(maps)).astype(int)
    strips = np.concatenate([each[top : top + height] for each, top in zip(maps, tops, strict=True)])
    kinds = strips[:rows, np.linspace(0, maps.shape[2] - 1, COLUMNS).astype(int), None]
    cloud, sea = (fewer_bands(weather.only(OWN_SKY, kind), BANDS) for kind in ("cloud", "sea"))
    cube = tiled(indian_pines(BANDS), rows, COLUMNS)
    for kind, other in ((0, cloud), (2, sea)):
        np.copyto(cube, tiled(other, rows, COLUMNS), where=kinds == kind)
    return cube


def striped() -> NDArray[np.uint16]:
    return fewer_bands(captures.striped(0.03), BANDS)


def striped_in_new_light() -> NDArray[np.uint16]:
    """Under a colour that no sky gives, so that the network runs twice."""
    colour = np.exp(0.15 * np.sin(np.array(load_indian_pines().wavelengths) / 110))
    return fewer_bands(
        captures.counts(captures.ZERO + (captures.striped(0.03) - captures.ZERO) * colour), BANDS
    )


WORKLOADS = {
    "HYPSO's cloud and sea": with_cloud_and_sea,
    "All land": partial(indian_pines, BANDS),
    "Stripes too": striped,
    "And ambiguous": striped_in_new_light,
}
