from tests.conftest import reference_data

__all__ = ["reference_data"]
