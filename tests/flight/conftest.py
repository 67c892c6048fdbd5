import pytest

from rigs.tiny_satellite import TinySatellite, tiny_model


@pytest.fixture(scope="module")
def old():
    return tiny_model(0)


@pytest.fixture(scope="module")
def new():
    return tiny_model(1)


@pytest.fixture
def satellite(tmp_path, old):
    return TinySatellite(tmp_path, old)
