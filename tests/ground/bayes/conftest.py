import numpy as np
import pytest

from orbayes.ground.bayes.fitting import Examples


@pytest.fixture(scope="session")
def blobs():
    """Four classes in two pairs of opposite corners each, with six idle features: no line separates them."""
    generator = np.random.default_rng(0)
    classes = generator.integers(4, size=600)
    angles = (classes + 4 * generator.integers(2, size=600)) * np.pi / 4
    inputs = 0.25 * generator.normal(size=(600, 8))
    inputs[:, :2] += 2 * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return Examples(inputs.astype(np.float32), classes)
