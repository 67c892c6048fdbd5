import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from safetensors.numpy import load_file

from orbayes.flight import NO_DATA, Model, classify
from orbayes.ground.bayes.choices import METHODS
from orbayes.ground.commands import main
from orbayes.ground.dataset.loading import load_training_set
from orbayes.ground.inspection import describe_run
from orbayes.ground.model.traces import learnt_share, pixel_hashes
from orbayes.ground.training import pipeline
from orbayes.ground.training.run import Run, draft_of
from orbayes.ground.training.stages import compression, teaching
from orbayes.shared import OrbayesError
from tests.ground.training.fields import BRIEF, fields, mapped, some_of, trained

CUBE, TRUTH = fields()
LABELS = some_of(TRUTH)
OTHER_CUBE, OTHER_TRUTH = fields(seed=1)
LEAN = BRIEF.changed(student=False)


def once(folder, cube, labels, recipe=LEAN):
    """Without the second round, on all labels."""
    training_set = replace(load_training_set(cube, labels), validation_is_users=True)
    return pipeline.train(training_set, folder, recipe, report=False, progress=False)


def stored_weights(folder):
    """The teacher's, counted in its checkpoint."""
    arrays = load_file(folder / "teacher.safetensors")
    return sum(
        np.count_nonzero(each)
        for name, each in arrays.items()
        if name.endswith(("mean", "projection/weight"))
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("run"), CUBE, LABELS)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ORBAYES_QUICK", "1")
    np.save("scene.npy", CUBE)
    np.save("labels.npy", LABELS)
    return ["train", "scene.npy", "--labels", "labels.npy"]


def test_a_small_teachers_student_is_no_larger_than_it(run):
    student = Model.load(run.student)
    assert sum(layer.weights for layer in student.layers) <= run.metrics["teacher"]["weights"]


def test_both_models_map_a_scene_that_they_never_saw(run):
    for path in (run.sparse, run.student):
        assert (mapped(path, OTHER_CUBE) == OTHER_TRUTH).mean() > 0.97


def test_the_command_writes_a_whole_run_and_one_json_object(files, tmp_path):
    (tmp_path / "recipe.toml").write_text(
        "effort = 0.05\ndensity = 0.5\n[teacher]\nhidden = [96, 96]\n"
        '[classes.merge]\n"<b>wet" = [2, 5]\n[classes.weights]\n7 = 2\n'
    )
    flags = ["--out", "run", "--recipe", "recipe.toml", "--density", "0.1", "--no-context", "--json"]
    result = CliRunner().invoke(main, [*files, *flags])
    assert result.exit_code == 0, result.output
    metrics = json.loads(result.stdout)
    assert {path.name for path in (tmp_path / "run").iterdir()} == {
        *("teacher.safetensors", "sparse.safetensors", "sparse.orb", "sparse.onnx"),
        *("student.orb", "student.onnx", "metrics.json", "report.html"),
    }
    assert "Teacher" in result.stderr
    assert "<b>wet" in [each["name"] for each in metrics["classes"]]
    assert set(metrics["inputs"]) == {"scene.npy", "labels.npy"}
    curve = [point["density"] for point in metrics["density_curve"]]
    assert len(curve) > 1
    assert curve == sorted(curve)
    for name in ("sparse", "student"):
        model = Model.load(tmp_path / "run" / f"{name}.orb")
        assert model.context_radii == ()
        assert 0.09 < model.density == model.weights / stored_weights(tmp_path / "run") <= 0.1
        assert metrics["models"][name]["onnx_agreement"] >= 0.999


@pytest.mark.parametrize("classes", [{"merge": {"wet": [2, 5]}}, {"weights": "balanced"}])
def test_a_recipes_classes_are_not_silently_ignored(tmp_path, classes):
    with pytest.raises(OrbayesError, match=f"Pass {next(iter(classes))}=recipe.classes"):
        trained(tmp_path, CUBE, LABELS, LEAN.changed(classes=classes))


def test_a_dry_run_counts_the_labels_and_writes_nothing(files, tmp_path):
    result = CliRunner().invoke(main, [*files, "--out", "run", "--dry-run", "--json"])
    last = json.loads(result.stdout)["classes"][-1]
    assert (last["id"], last["training"] + last["validation"]) == (11, (LABELS == 11).sum())
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ([], 2, "--out"),
        (["--out", "run", "--method", "forest"], 2, "stabilised"),
        (["--out", "run", "--density", "0.0001"], 1, "at least 0.00025"),
        (["--out", "run", "--density", "nan"], 1, "finite"),
        (["--out", "scene.npy"], 1, "is a file"),
        (["--out", "run", "--recipe", "absent.toml"], 1, "absent.toml"),
        (["--out", "run", "--device", "cuda"], 1, "no CUDA device"),
    ],
)
def test_a_bad_request_is_refused_before_anything_is_written(
    files, tmp_path, monkeypatch, flags, status, words
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    result = CliRunner().invoke(main, [*files, *flags])
    assert (result.exit_code, words in result.stderr) == (status, True), result.output
    assert not (tmp_path / "run").exists()


def test_a_stopped_run_resumes_to_the_same_bytes_without_repeating_a_stage(run, tmp_path, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(compression, "train_student", interrupt)
        with pytest.raises(KeyboardInterrupt):
            trained(tmp_path, CUBE, LABELS)
    assert not list(tmp_path.glob("*.orb"))
    with pytest.raises(OrbayesError, match="Repeat its command"):
        Run.open(tmp_path)

    monkeypatch.setattr(teaching, "train_teacher", lambda *_: pytest.fail("the teacher was trained again"))
    monkeypatch.setattr(compression, "train_sparse", lambda *_: pytest.fail("it was sparsified again"))
    resumed = trained(tmp_path, CUBE, LABELS)
    assert resumed.sparse.read_bytes() == run.sparse.read_bytes()
    assert resumed.student.read_bytes() == run.student.read_bytes()


@pytest.mark.parametrize("change", ["seed", "labels", "scene"])
def test_stages_of_other_inputs_are_not_resumed(change):
    def name(cube=CUBE, labels=LABELS, recipe=BRIEF):
        return pipeline.fingerprint(load_training_set(cube, labels), recipe, "cpu")

    cube = CUBE.copy()
    cube[[3, 4]] = cube[[4, 3]]
    changed = {
        "seed": {"recipe": BRIEF.changed(seed=1)},
        "labels": {"labels": some_of(TRUTH, seed=1)},
        "scene": {"cube": cube},
    }
    assert name() == name() != name(**changed[change])


def test_a_run_is_kept_unless_overwritten_and_then_only_its_own_files_go(run, tmp_path):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(OrbayesError, match="--overwrite"):
        trained(folder, CUBE, LABELS)
    again = trained(folder, CUBE, LABELS, LEAN.changed(seed=1), overwrite=True)
    assert again.sparse.read_bytes() != run.sparse.read_bytes()
    assert not again.student.exists()
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_run_that_finishes_no_stage_leaves_no_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt), draft_of(tmp_path / "run", "first", overwrite=False):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_two_runs_cannot_write_one_folder(tmp_path):
    with draft_of(tmp_path, "first", overwrite=False), pytest.raises(OrbayesError, match="Another run"):
        trained(tmp_path, CUBE, LABELS)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_flies(method, tmp_path):
    run = once(tmp_path, CUBE, LABELS, LEAN.changed(method=method))
    assert (mapped(run.sparse, OTHER_CUBE) == OTHER_TRUTH).mean() > 0.9


def test_the_users_validation_labels_are_never_learnt(tmp_path):
    """They give two of the classes each other's names, on pixels that far outnumber the training ones."""
    labels = some_of(TRUTH, 0.1)
    swapped = np.select([TRUTH == 2, TRUTH == 5], [5, 2], TRUTH) * (labels == 0)
    training_set = load_training_set(CUBE, labels, validation=swapped)
    run = pipeline.train(training_set, tmp_path, LEAN, report=False, progress=False)
    assert (mapped(run.sparse, CUBE) == TRUTH).mean() > 0.9
    assert run.metrics["models"]["sparse"]["after_smoothing"]["accuracy"] < 0.6
    model = Model.load(run.sparse)
    hashes = pixel_hashes(CUBE.astype("f4"), swapped > 0, (0, 0), model.description)
    assert learnt_share(model._traces, hashes) == 0
    assert describe_run(tmp_path)[1].count(".orb: It finds") == 2


def test_context_and_smoothing_are_dropped_where_neighbours_say_nothing(tmp_path):
    order = np.random.default_rng(0).permutation(TRUTH.size)
    cube, truth = fields(bands=40, noise=900)
    cube, truth = cube.reshape(-1, 40)[order].reshape(cube.shape), truth.ravel()[order].reshape(truth.shape)
    training_set = load_training_set(cube, some_of(truth, 0.15), validation=truth - some_of(truth, 0.15))
    recipe = LEAN.changed(context="auto", effort=0.5, distillation={"steps": 300, "dropout_steps": 60})
    model = Model.load(pipeline.train(training_set, tmp_path, recipe, report=False, progress=False).sparse)
    assert model.context_radii == ()
    assert model.smoothing.factor == "none"


@pytest.mark.parametrize(
    ("context", "asked", "sweeps"), [("always", None, 1), ("never", None, 2), ("always", 2, 2)]
)
def test_a_model_with_context_sweeps_once_unless_told_otherwise(tmp_path, context, asked, sweeps):
    recipe = LEAN.changed(context=context, smoothing={"sweeps": asked, "strength": 0.5})
    assert Model.load(once(tmp_path, CUBE, LABELS, recipe).sparse).smoothing.sweeps == sweeps


def test_a_table_sorted_by_class_gets_no_help_from_its_order(tmp_path):
    order = np.argsort(TRUTH, axis=None)
    table, classes = CUBE.reshape(-1, 1, 12)[order], TRUTH.reshape(-1, 1)[order]
    model = Model.load(once(tmp_path, table, classes, LEAN.changed(context="auto")).sparse)
    assert (model.context_radii, model.smoothing.factor) == ((), "none")


@pytest.mark.parametrize(("bands", "density"), [(3, 0.3), (700, 0.1), (12, 0.12)])
def test_few_or_many_bands_and_tight_budgets_fly_within_the_density(tmp_path, bands, density):
    cube, truth = fields(bands=bands, noise=60)
    recipe = BRIEF.changed(density=density, effort=0.3, teacher={"hidden": (64, 64)})
    run = once(tmp_path, cube, some_of(truth), recipe)
    for path in (run.sparse, run.student):
        assert Model.load(path).weights <= density * stored_weights(tmp_path)
        assert (mapped(path, cube) == truth).mean() > 0.9


def test_a_teacher_too_small_for_the_density_is_spared_with_a_warning(tmp_path, capsys):
    run = trained(tmp_path, CUBE, LABELS, LEAN.changed(density=0.0004), progress=True)
    assert "too small to prune to 0.04%" in capsys.readouterr().err
    assert Model.load(run.sparse).weights <= 0.0004 * (12 * 12 + 12 * 512 + 2 * 512**2 + 512 * 4)
    assert (mapped(run.sparse, CUBE) == TRUTH).mean() > 0.9


def test_inspect_gives_the_live_units_and_density_of_each_layer(run):
    facts = json.loads(CliRunner().invoke(main, ["inspect", str(run.sparse), "--json"]).stdout)
    teacher = load_file(run.folder / "teacher.safetensors")
    sources = [teacher["projection/weight"], *(teacher[f"network/stack.{i}.mean"] for i in range(3))]
    assert [layer["teacher_weights"] for layer in facts["layers"]] == [each.size for each in sources]
    assert [layer["units"] for layer in facts["layers"]] == facts["layer_widths"][1:]
    assert 0.8 * facts["weights"] < sum(layer["weights"] for layer in facts["layers"]) < facts["weights"]
    assert "Live units" in CliRunner().invoke(main, ["inspect", str(run.sparse)]).stdout


def test_two_labelled_pixels_are_enough_to_train(tmp_path):
    cube, truth = CUBE[6:8, 6:10], TRUTH[6:8, 6:10]
    labels = np.zeros_like(truth)
    labels[0, [0, 3]] = truth[0, [0, 3]]
    run = trained(tmp_path, cube, labels, report=True)
    assert run.metrics["models"]["sparse"]["after_smoothing"] is None
    assert (mapped(run.sparse, cube)[labels > 0] == labels[labels > 0]).all()


def test_no_data_and_dead_bands_do_not_reach_the_model(tmp_path):
    cube = CUBE.astype(np.float32)
    cube[:5], cube[..., 3] = np.nan, np.nan
    model = Model.load(once(tmp_path, cube, LABELS).sparse)
    labels = classify(model, cube).labels
    assert (labels[:5] == NO_DATA).all()
    assert (np.array([2, 5, 7, 11])[labels[5:]] == TRUTH[5:]).mean() > 0.97


def test_a_spectrum_of_no_class_is_novel_and_known_ones_seldom_are(run):
    model, cube = Model.load(run.sparse), fields(seed=4)[0]
    cube[16:, 16:] = np.random.default_rng(5).uniform(1000, 2000, 12)
    flagged = classify(model, cube, novelty=True).novelty > model.novelty_threshold(0.05)
    assert flagged[18:, 18:].mean() > 0.95
    assert flagged[:12].mean() < 0.2
