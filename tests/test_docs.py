"""Runs the manual: each page's ``sh`` and ``python`` blocks, in order, in a folder of its own."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.transform import from_origin

from orbayes.ground import load_training_set, train
from orbayes.ground.training.recipe import quick_recipe
from tests.needs import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIALS = [ROOT / "docs" / "tutorials" / f"{reader}.md" for reader in ("analyst", "operator", "engineer")]


def blocks(page, *languages):
    return re.findall(rf"^```({'|'.join(languages)})\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    """What the manual assumes that its reader has: a scene, its labels, and a run trained on them."""
    folder, rng = tmp_path_factory.mktemp("reader"), np.random.default_rng(0)
    labels = np.kron(rng.permutation(np.arange(25) % 4 + 1).reshape(5, 5), np.ones((8, 8))).astype(np.uint8)
    scene = (rng.uniform(1000, 3000, (5, 12))[labels] + rng.normal(0, 150, (40, 40, 12))).astype(np.uint16)
    grid = {
        "width": 40,
        "height": 40,
        "crs": "EPSG:32616",
        "transform": from_origin(500_000, 4_480_000, 20, 20),
    }
    for name, array in (("scene", scene), ("labels", labels)):
        np.save(folder / f"{name}.npy", array)
        bands = np.moveaxis(np.atleast_3d(array), 2, 0)
        with rasterio.open(folder / f"{name}.tif", "w", count=len(bands), dtype=array.dtype, **grid) as file:
            file.write(bands)
    train(
        load_training_set(folder / "scene.tif", folder / "labels.tif"),
        folder / "run",
        quick_recipe(),
        progress=False,
    )
    return folder


@pytest.fixture
def follow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ORBAYES_QUICK", "1")
    monkeypatch.setenv("CHECKOUT", str(ROOT))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def run(page):
        names = {}
        for language, code in blocks(page, "sh", "python"):
            if language == "python":
                exec(code, names)
            else:
                shell = ["bash", "-euo", "pipefail", "-c", code]
                done = subprocess.run(shell, capture_output=True, text=True)
                assert done.returncode == 0, f"{page.name}\n{code}\n{done.stdout}\n{done.stderr}"

    return run


def test_the_tutorials_run_in_turn_from_an_empty_folder(follow, monkeypatch):
    analyst, *others = TUTORIALS
    with monkeypatch.context() as full:
        full.delenv("ORBAYES_QUICK")  # the accuracy below is that of the model that a reader gets
        follow(analyst)
    for page in others:
        follow(page)
    with rasterio.open("later.tif") as predicted:
        truth = np.load("test-labels.npy")
        assert (predicted.read(1) == truth)[truth > 0].mean() > 0.95
    np.testing.assert_array_equal(np.load("window.npy"), np.load("later.npy")[10:30, :, :6])


@each([page for page in PAGES if blocks(page, "sh", "python") and page not in TUTORIALS])
def test_the_examples_run(page, readers_files, follow, tmp_path, request):
    shutil.copytree(readers_files, tmp_path, dirs_exist_ok=True)
    if any(" data/" in code for _, code in blocks(page, "sh")):
        (tmp_path / "data").symlink_to(request.getfixturevalue("reference_data"))
    follow(page)


@each([page for page in PAGES if blocks(page, "toml")])
def test_the_settings_are_toml(page):
    assert all(tomllib.loads(code) for _, code in blocks(page, "toml"))


@each(PAGES)
def test_links_and_named_commands_lead_somewhere(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if (
            anchor and path.name != "api-reference.md"
        ):  # its headings are generated, and `make docs` checks them
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
    for module in re.findall(r"python -m (benchmarks[\w.]*\w)", text):
        path = ROOT.joinpath(*module.split("."))
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), module
    for goal in re.findall(r"(?:`|^\$? ?)make (\w+)(?:`| *#|$)", text, re.MULTILINE):
        assert f"\n{goal}:" in (ROOT / "Makefile").read_text()
