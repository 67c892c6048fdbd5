import pytest

from rigs.tiny_satellite import tiny_model


@pytest.fixture(scope="package")
def models():
    return [tiny_model(seed) for seed in range(4)]
