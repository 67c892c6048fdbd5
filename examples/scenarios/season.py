"""Writes later.npy for learning-loop.toml: Indian Pines with the crops of its eastern half grown, modelled.

A model bears any sky, but it has never seen this ground, so only new labels help there.
"""

import numpy as np

from orbayes.ground import load_indian_pines

pines = load_indian_pines()
leaves = pines.cube[pines.labels == 13].mean(axis=0)  # green wheat
cover = 0.45 * (np.arange(145) >= 80)[:, None]
np.save("later.npy", np.rint((1 - cover) * pines.cube + cover * leaves).astype(np.uint16))
