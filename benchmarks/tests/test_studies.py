"""The studies in their quick form."""

import re

import numpy as np
import pytest
from click.testing import CliRunner
from distributed import LocalCluster

from benchmarks.studies.__main__ import main
from benchmarks.studies.running import STUDIES


def studies(cache, *arguments):
    return CliRunner().invoke(main, ["--quick", "--cache", str(cache), *map(str, arguments)])


def test_every_study_writes_its_section_and_figures(reference_data, tmp_path):
    result = studies(tmp_path)
    assert result.exit_code == 0, result.output
    page = (tmp_path / "studies.md").read_text()
    assert re.findall(r"^Study `(.*)`", page, re.MULTILINE) == [n for n in STUDIES if n != "dermamnist"]
    assert re.search(r"Self-stabilising BNN \| \d+\.\d \(85\.0\)", page)
    shown = {tmp_path / name for name in re.findall(r"\]\((figures/.*)\)", page)}
    assert shown == set(tmp_path.rglob("*.png")) != set()


def test_an_interrupted_run_computes_only_what_is_missing_and_gives_the_same_page(tmp_path):
    assert studies(tmp_path, "classifiers").exit_code == 0
    page = (tmp_path / "studies.md").read_text()
    for lost in [*sorted(tmp_path.glob("tested-*.json"))[:3], *tmp_path.glob("network-*")]:
        lost.unlink()
    assert "8 of 11 cells are done" in studies(tmp_path, "classifiers").stderr
    assert (tmp_path / "studies.md").read_text() == page


def test_a_dask_cluster_gives_the_same_page(tmp_path):
    with LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
    ) as cluster:
        assert (
            studies(tmp_path / "there", "classifiers", "--scheduler", cluster.scheduler_address).exit_code
            == 0
        )
    assert studies(tmp_path / "here", "classifiers").exit_code == 0
    assert (tmp_path / "there/studies.md").read_text() == (tmp_path / "here/studies.md").read_text()


@pytest.mark.parametrize(
    ("left_out", "status", "shown"), [(None, 0, "studies.md"), ("test_labels", 1, "Cannot read the arrays")]
)
def test_dermamnist_runs_from_a_file_in_its_published_layout(tmp_path, left_out, status, shown):
    labels = np.arange(70, dtype=np.uint8)[:, None] % 7
    images = np.random.default_rng(0).integers(256, size=(70, 28, 28, 3), dtype=np.uint8)
    arrays = {
        f"{part}_{name}": values
        for part in ("train", "val", "test")
        for name, values in (("images", images), ("labels", labels))
    }
    np.savez(tmp_path / "skin.npz", **{name: values for name, values in arrays.items() if name != left_out})
    result = studies(tmp_path, "dermamnist", "--dermamnist", tmp_path / "skin.npz")
    assert (result.exit_code, shown in result.output) == (status, True)
    assert status or re.search(r"\| 400 \| \d+\.\d \(74\.9\)", (tmp_path / "studies.md").read_text())
