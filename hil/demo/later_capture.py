"""The demo's ground as a later pass would record it. It is modelled."""

from dataclasses import replace

import numpy as np

from orbayes.ground.dataset.indian_pines import IndianPines
from orbayes.ground.simulation.atmosphere import Sky
from orbayes.ground.simulation.camera import exposed
from orbayes.ground.simulation.radiometry import Radiometry
from orbayes.ground.simulation.weather import Sight, Weather, under
from orbayes.shared.formats.description import Band

SKY = "a lower sun, humid air, uneven haze, and clouds with their shadows"

_WEATHER = Weather(Sky(sun_elevation=42, depth=0.1, water=3.5), haze=0.4, cloud=0.15)
_EXPOSURE = 0.9


def later_capture(pines: IndianPines) -> Sight:
    bands = [Band(wavelength) for wavelength in pines.wavelengths]
    cube = pines.cube.astype(np.float32)
    radiometry = Radiometry.of(cube.reshape(-1, len(bands)), bands)
    sight = under(_WEATHER, cube, radiometry)
    signal = exposed(sight.cube - radiometry.zero, _EXPOSURE)
    return replace(sight, cube=np.rint(radiometry.zero + signal).clip(0, 65535).astype(np.uint16))
