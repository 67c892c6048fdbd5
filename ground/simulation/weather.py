"""A scene on another day: under another sky, with banks of haze, clouds and their shadows."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from orbayes.ground.simulation import surfaces
from orbayes.ground.simulation.atmosphere import Sky
from orbayes.ground.simulation.radiometry import Radiometry
from orbayes.ground.simulation.spectrum import Floats, responses

_LAYERS = 16  # from a cloud's edge to its heart


@dataclass(frozen=True)
class Weather:
    """`haze` is the aerosol depth that the thickest bank adds, and `cloud` the share of ground under cloud.

    Clouds are about `cloud_size` pixels across, and their shadows fall `shadow_at` rows and columns away.
    """

    sky: Sky = field(default_factory=Sky)
    haze: float = 0.0
    cloud: float = 0.0
    cloud_size: float = 30.0
    shadow_at: tuple[int, int] = (9, 6)
    cloud_height: float = 2.0  # kilometres
    cloud_depths: tuple[float, float] = (2, 60)  # optical, at the edge and the heart


@dataclass(frozen=True)
class Sight:
    """(rows, columns, bands) stored values, and where they show cloud, and shadow that no cloud hides."""

    cube: Floats
    cloud: NDArray[np.bool_]
    shadow: NDArray[np.bool_]


def under(weather: Weather, cube: Floats, radiometry: Radiometry, seed: int = 0) -> Sight:
    """The same ground in this weather, before a camera's noise."""
    random, (rows, columns), sky = np.random.default_rng(seed), cube.shape[:2], weather.sky
    skies = replace(sky, depth=np.add(sky.depth, [0, weather.haze]))
    bank = ranks((rows, columns), max(rows, columns) / 6, random)[..., None]
    light, aloft = radiometry.light(skies), radiometry.light(sky, weather.cloud_height)
    gain, offset, path, direct = (
        (1 - bank) * each[0].astype(np.float32) + bank * each[1].astype(np.float32)
        for each in (*radiometry.change_to(skies), light.path, light.direct)
    )
    signal = (cube - radiometry.zero.astype(np.float32)) * gain + offset

    down, across = weather.shadow_at
    order = ranks((rows + down, columns + across), weather.cloud_size / 4, random)
    inside = (order - 1 + weather.cloud) / max(weather.cloud, 1e-9)
    steps = np.ceil(np.sqrt(inside.clip(0, 1)) * _LAYERS).astype(int)  # 0 where it is clear
    depths = (0.001, *np.geomspace(*weather.cloud_depths, _LAYERS))
    layers = [surfaces.cloud(1, np.random.default_rng(seed), (depth, depth)) for depth in depths]
    reflected, passed = np.concatenate(layers, axis=1) @ responses(radiometry.bands)
    cloud, shadow = steps[down:, across:], steps[:rows, :columns]
    lit, seen = (shadow > 0) & (cloud == 0), cloud > 0
    signal[lit] -= ((signal - path) * direct)[lit] * (1 - passed[shadow[lit]] ** 4)
    signal[seen] = (
        aloft.path
        + aloft.gain * reflected[cloud[seen]]
        + passed[cloud[seen]] ** 2 * (signal[seen] - aloft.path)
    )
    return Sight(signal + radiometry.zero.astype(np.float32), seen, lit)


def ranks(shape: tuple[int, int], size: float, random: np.random.Generator) -> Floats:
    """A smooth field whose values are spread evenly between 0 and 1."""
    order = gaussian_filter(random.standard_normal(shape), size).argsort(axis=None).argsort()
    return ((order.reshape(shape) + 0.5) / order.size).astype(np.float32)
