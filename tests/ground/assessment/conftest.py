from tests.ground.mapping.conftest import desk

__all__ = ["desk"]
