import os

# Tests run side by side on few cores, where threaded BLAS only gets in its own way.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import Phase, settings

from tests.needs import REFERENCE_DATA, lacking, need_program

# Shrinking an example that trains or packs a model can take minutes.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    if not REFERENCE_DATA.is_dir():
        lacking(f"the reference data sets are not in {REFERENCE_DATA}; set ORBAYES_DATA")
    return REFERENCE_DATA


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = need_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
