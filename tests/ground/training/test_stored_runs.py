import json
import shutil
from pathlib import Path

import pytest
from safetensors.numpy import save_file

from orbayes.flight import Model
from orbayes.ground.learning.update import update
from orbayes.ground.training.checkpoints import Checkpoint
from orbayes.ground.training.run import Run
from orbayes.shared.errors import NewerFormatError, OrbayesError
from tests.ground.training.fields import fields, mapped, some_of

SAMPLE = Path(__file__).parents[2] / "samples" / "run-1"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_frozen_run_can_still_be_read_and_updated(tmp_path, version):
    run, (cube, truth) = Run.open(SAMPLE.with_name(f"run-{version}")), fields(seed=2)
    assert run.metrics["version"] == version
    assert run.lineage == (Model.load(run.sparse).id,)
    teacher = Checkpoint.read(run.folder / "teacher.safetensors")
    assert (teacher.role, teacher.version) == ("teacher", version)
    updated = update(run, cube, some_of(truth, 0.05), tmp_path, progress=False)
    assert (mapped(updated.sparse, cube) == truth).mean() > 0.95
    assert Model.load(updated.sparse).corrects == (version > 1)


def test_a_newer_run_is_refused_by_name(tmp_path):
    folder = shutil.copytree(SAMPLE, tmp_path / "run")
    (folder / "metrics.json").write_text(json.dumps({**Run.open(SAMPLE).metrics, "version": 4}))
    with pytest.raises(NewerFormatError, match="run format version 4"):
        Run.open(folder)


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        ({"orbayes": '{"version": 4}'}, "checkpoint format version 4"),
        ({"orbayes": "[]"}, "not an Orbayes checkpoint"),
        (None, "not an Orbayes checkpoint"),
    ],
)
def test_a_newer_or_foreign_checkpoint_is_refused(tmp_path, metadata, words):
    save_file({}, tmp_path / "other.safetensors", metadata)
    with pytest.raises(OrbayesError, match=words):
        Checkpoint.read(tmp_path / "other.safetensors")
