import re
from pathlib import Path

import pytest

import orbayes.flight
import orbayes.ground


@pytest.mark.parametrize("package", [orbayes.ground, orbayes.flight])
def test_every_public_name_resolves_and_is_in_the_manual(package):
    manual = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
    for name in package.__all__:
        assert getattr(package, name) is not None
        assert re.search(rf"`{name}\b", manual), name
