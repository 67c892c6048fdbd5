"""Writes later.npy for learning-loop.toml: Indian Pines with its eastern half ripening, modelled.

A model bears any sky, but it has never seen this ground, so only new labels help there.
"""

import numpy as np

from orbayes.ground import load_indian_pines

ZERO = 1000.0  # of the counts
# Chlorophyll fades, the red edge falls, and dry leaves brighten the infrared: (nanometres, width, change).
RIPENING = ((670, 45, 0.3), (730, 25, -0.18), (2100, 80, 0.15))

pines = load_indian_pines()
change = sum(
    size * np.exp(-(((np.array(pines.wavelengths) - at) / width) ** 2)) for at, width, size in RIPENING
)
east = (np.arange(145) >= 80)[:, None]
np.save("later.npy", np.rint(ZERO + (pines.cube - ZERO) * (1 + east * change)).astype(np.uint16))
