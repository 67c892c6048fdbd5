import html
import json
import re
from dataclasses import replace
from functools import cache
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from orbayes.flight import Smoothing, classify
from orbayes.ground import qualify
from orbayes.ground.bayes.arrays import Layer
from orbayes.ground.commands import main
from orbayes.ground.model.network import FlightNetwork
from orbayes.ground.model.traces import pixel_hashes, trace_of
from orbayes.ground.qualification import answers, costs
from orbayes.ground.qualification import qualify as qualification
from orbayes.ground.qualification.requirements import read_requirements
from orbayes.ground.report.figures import map_picture
from orbayes.ground.scenes import scene
from orbayes.ground.simulation.atmosphere import Sky
from orbayes.ground.simulation.radiometry import Radiometry
from orbayes.ground.simulation.weather import Weather, under
from orbayes.shared import OrbayesError
from tests import skies
from tests.ground.scenes.files import shifted, write_raster
from tests.needs import ROOT
from tests.networks import packed


def capture(seed):
    """So noisy that a linear model errs on about a tenth of the pixels."""
    noise = np.random.default_rng(seed).normal(0, 1200, (64, 80, skies.BANDS))
    return (skies.ground(seed) + noise).astype(np.float32), (skies.fields(seed) + 1).astype(np.uint8)


TRAINING, TEST = capture(0), capture(1)


@cache
def model(classes=6, sharpness=1.0, handicap=0.0):
    """A linear discriminant, which is calibrated on such data. `handicap` lowers the logit of class 2."""
    cube, truth = TRAINING
    fitted = LinearDiscriminantAnalysis().fit(cube[truth <= classes], truth[truth <= classes])
    bias = fitted.intercept_ - handicap * (fitted.classes_ == 2)
    known = skies.random_network(skies.BANDS, classes=6).description
    known = replace(
        known, classes=(*known.classes[: classes - 1], replace(known.classes[classes - 1], name="<i>"))
    )
    statistics = zip(
        known.bands, cube.mean(axis=(0, 1)).tolist(), cube.std(axis=(0, 1)).tolist(), strict=True
    )
    known = replace(
        known, bands=tuple(replace(band, mean=mean, spread=spread) for band, mean, spread in statistics)
    )
    layers = (Layer(sharpness * fitted.coef_, sharpness * bias),)
    trace = trace_of(pixel_hashes(cube, truth <= classes, (0, 0), known), 128)
    return packed(FlightNetwork(known, None, layers, smoothing=Smoothing("none"), traces=(trace,)), cube)


@pytest.fixture
def pageless(monkeypatch):
    monkeypatch.setattr(qualification, "write_qualification_page", lambda *arguments, **options: None)


@pytest.fixture
def judge(tmp_path, pageless):
    def run(candidate, limits=None, data=TEST, **options):
        if limits:
            options["require"] = tmp_path / "limits.toml"
            options["require"].write_text(limits)
        return qualify(candidate, *data, tmp_path / "out", overwrite=True, **options)

    return run


def failures(result):
    return [f"{check.claim}. {check.detail}" for check in result.checks if not check.passed]


def test_a_sound_model_passes_with_the_figures_of_its_map(judge):
    result, mapped = judge(model(), against=model()), classify(model(), TEST[0])
    right = mapped.labels + 1 == TEST[1]
    assert (failures(result), result.warnings) == ([], ())
    assert result.accuracy.overall.value == pytest.approx(right.mean())
    assert result.accuracy.overconfidence.value == pytest.approx(
        mapped.confidence.mean() - right.mean(), abs=1e-6
    )
    recalls = [right[TEST[1] == number].mean() for number in range(1, 7)]
    assert [each.recall.value for each in result.accuracy.classes] == pytest.approx(recalls)
    half = min(result.accuracy.kept, key=lambda kept: abs(kept.share - 0.5))
    assert half.accuracy == pytest.approx(right[mapped.confidence >= half.least_confidence].mean())


def test_a_capture_that_is_wholly_unknown_fails_and_does_not_soften_the_stress(judge):
    cubes, labels = [TEST[0], TEST[0] / 1e4], [TEST[1], TEST[1]]
    result = judge(model(), data=(cubes, labels))
    assert any("Each capture is mapped" in each for each in failures(result))
    assert [curve.holds for curve in result.stress] == [curve.holds for curve in judge(model()).stress]


@pytest.mark.parametrize(
    ("candidate", "reason"),
    [
        ({"classes": 5}, "Each class is found.* The model has no class"),
        ({"handicap": 100}, "Each class is found.* 'class 2' has .* nowhere in the maps"),
    ],
)
def test_a_model_fails_for_a_class_that_it_lacks_or_never_finds(judge, candidate, reason):
    (failure,) = failures(judge(model(**candidate), 'overconfidence = "100%"'))
    assert re.match(reason, failure)


def test_an_overconfident_model_fails_for_that_alone(judge):
    (failure,) = failures(judge(model(sharpness=10), against=model()))
    assert failure.startswith("Confidence is at most 5 points above accuracy")


def test_a_loss_against_the_old_model_fails_and_the_same_gain_passes(judge):
    found = failures(judge(model(handicap=4), against=model()))
    assert any(re.match("No class clearly loses over 10 points. 'class 2' falls", each) for each in found)
    result = judge(model(), against=model(handicap=4))
    assert (result.passed, result.comparison.classes[1].verdict) == (True, "better")


def test_a_class_with_a_few_wrong_pixels_is_not_shown(judge):
    cube, truth = TEST
    missed = np.flatnonzero((truth == 2) & (classify(model(), cube).labels != 1))[:5]
    sparse = np.where(truth == 2, 0, truth)
    sparse.flat[missed] = 2
    result = judge(model(), data=(cube, sparse))
    assert (result.passed, result.outcome) == (False, "not shown")
    assert "'class 2' has 5 labelled pixels, too few to tell" in failures(result)[0]
    assert judge(model(), "class_pixels = 0", (cube, np.where(truth == 2, 0, truth))).passed


def test_a_handful_of_labels_qualifies_no_model(judge):
    result = judge(model(), data=(TEST[0], TEST[1] * (np.arange(5120).reshape(64, 80) == 9)))
    assert (result.outcome, failures(result)[0]) == (
        "not shown",
        "At least 30 labelled pixels are scored. They number 1.",
    )


def test_one_bad_capture_in_ten_fails_and_captures_are_the_units_of_noise(judge):
    cubes, labels = map(list, zip(*map(capture, range(1, 11)), strict=True))
    assert judge(model(), data=(cubes, labels)).passed
    labels[6] = labels[6] % 6 + 1
    result = judge(model(), data=(cubes, labels))
    assert [(each.claim[:10], each.outcome) for each in result.checks if not each.passed] == [
        ("Confidence", "NOT SHOWN"),
        ("No capture", "FAIL"),
    ]
    accuracies = [each.accuracy.value for each in result.accuracy.captures]
    assert result.accuracy.overall.low <= stats.ttest_1samp(accuracies, 0).confidence_interval().low


def test_a_limit_passes_fails_or_is_not_shown_by_its_interval(judge):
    found = judge(model()).accuracy.classes[0].precision
    for limit, outcome in (
        (found.low - 0.01, "passed"),
        (found.value, "not shown"),
        (found.high + 0.005, "failed"),
    ):
        assert judge(model(), f'[precision]\n"class 1" = {limit}').outcome == outcome
    assert "Each class's precision" in failures(judge(model(), 'class_precision = "99%"'))[0]


def test_ground_that_two_captures_share_counts_once(judge, tmp_path):
    whole = judge(model()).accuracy
    west = write_raster(tmp_path / "west.tif", TEST[0][:, :60])
    east = write_raster(tmp_path / "east.tif", TEST[0][:, 20:], shifted(0, 20))
    found = judge(model(), data=([west, east], write_raster(tmp_path / "labels.tif", TEST[1]))).accuracy
    assert (found.pixels, found.overall.value) == (whole.pixels, whole.overall.value)
    assert [each.pixels for each in found.captures] == [64 * 60] * 2


def test_the_page_shows_the_map_of_the_worst_capture(tmp_path, monkeypatch):
    monkeypatch.setattr(answers, "_MAP_SIDE", 30)
    monkeypatch.setattr(scene.Scene, "piece_shape", lambda *arguments: (23, 32))
    result = qualify(model(), [TRAINING[0], TEST[0]], [TRAINING[1], TEST[1] % 6 + 1], tmp_path)
    expected = map_picture(classify(model(), TEST[0]).labels[::3, ::3], result.scores.classes, "")
    assert expected.source in html.unescape((tmp_path / "qualification.html").read_text())


def test_each_capture_has_its_own_figures_and_learnt_labels_are_named(judge):
    both = [TEST[0], TRAINING[0]], [TEST[1], TRAINING[1]]
    result = judge(model(), 'learnt = "0%"', both)
    assert [each.learnt for each in result.accuracy.captures] == [0, 1]
    assert "learnt about 100%" in result.warnings[0]
    assert re.fullmatch(r"The model learnt at most 0% .* about [45]\d%\.", *failures(result))


def test_a_capture_read_in_pieces_gives_the_same_figures(judge, monkeypatch):
    whole = judge(model(), data=TRAINING).accuracy
    monkeypatch.setattr(scene.Scene, "piece_shape", lambda *arguments: (24, 32))
    assert judge(model(), data=TRAINING).accuracy == whole


def test_a_stress_curve_is_the_accuracy_on_the_changed_capture(judge):
    result = judge(model(), "[stress]\nhaze = 3\nwavelength_shift = 1")
    curves = {curve.name: curve for curve in result.stress}
    radiometry = Radiometry.of(TEST[0].reshape(-1, skies.BANDS), model().description.bands)
    hazy = under(Weather(Sky(depth=0.55)), TEST[0], radiometry).cube
    (point,) = (each for each in curves["haze"].points if each.level == 0.4)
    assert point.accuracy == pytest.approx(np.mean(classify(model(), hazy).labels + 1 == TEST[1]), abs=0.005)
    assert curves["exposure"].holds[0] > 0.25  # this model corrects nothing
    assert [each.split(",")[0] for each in failures(result)] == ["Haze"]


def test_budgets_are_a_presets_unless_they_are_given(judge, tmp_path):
    (tmp_path / "ours.toml").write_text('[link]\nuplink = "80bit/s"\nloss = "50%"\n[passes]\nlength = "1min"')
    result = judge(model(), '[budget]\npreset = "ours.toml"\nmemory = "1kB"\ncapture = [956, 684]')
    used = {cost.name: cost.used for cost in result.costs.items}
    assert used["upload"] == pytest.approx(result.costs.upload_bytes / 5)
    assert (used["memory"], used["image"]) == (model().memory_needed(684)[0], len(model().image))
    assert [each.split(" is ")[0] for each in failures(result)] == ["Least memory", "Modelled upload time"]


def test_a_flight_that_disagrees_with_the_ground_fails(judge, monkeypatch):
    write = costs.write_product
    monkeypatch.setattr(
        costs, "write_product", lambda _, *rest, **options: write(model(handicap=4), *rest, **options)
    )
    (failure,) = failures(judge(model()))
    assert failure.startswith("Ground and flight agree")


def test_the_command_writes_three_files_and_exits_with_the_verdict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("scene.npy", TEST[0])
    np.save("labels.npy", TEST[1])
    (tmp_path / "new.orb").write_bytes(model().image)
    (tmp_path / "limits.toml").write_text('accuracy = "99.9%"\n[recall]\n"Class 1" = 0.5')
    command = (
        "qualify new.orb scene.npy --labels labels.npy --against new.orb --require limits.toml --out out"
    )
    done = CliRunner().invoke(main, command.split())
    record = json.loads((tmp_path / "out/qualification.json").read_text())
    suite = ElementTree.parse(tmp_path / "out/junit.xml").find("testsuite")
    assert (done.exit_code, record["passed"]) == (1, False)
    assert "FAIL  Accuracy is at least 99.9%" in done.stdout
    assert (suite.get("tests"), suite.get("failures")) == (str(len(record["checks"])), "1")
    page = (tmp_path / "out/qualification.html").read_text()
    assert "Qualification failed" in page
    assert "&lt;i&gt;" in page
    assert "<i>" not in page.replace("<i><b", "")
    assert "--overwrite" in CliRunner().invoke(main, command.split()).output


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        ("acuracy = 0.9", "Did you mean accuracy"),
        ("accuracy = 90", 'such as 0.01 or "1%"'),
        ("[stress]\naccuracy = 0.9", "top of the file"),
        ('[budget]\npreset = "hypso"', "Did you mean hypso-1"),
        ("[recall]\nwater = 0.9", "no class 'water'"),
        ("version = 2", "Upgrade"),
        ("# nothing", "sets no limit"),
    ],
)
def test_bad_limits_name_their_cause_and_write_nothing(judge, tmp_path, limits, words):
    with pytest.raises(OrbayesError, match=words):
        judge(model(), limits)
    assert not (tmp_path / "out").exists()


def test_the_manual_gives_the_true_defaults(tmp_path):
    (example,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/qualify.md").read_text(), re.DOTALL)
    (tmp_path / "all.toml").write_text(example)
    (tmp_path / "defaults.toml").write_text(
        "\n".join(re.findall(r"^(?:\[\w+\]|.*# default)", example, re.MULTILINE))
    )
    assert read_requirements(tmp_path / "all.toml").budget.time == 600
    defaults = read_requirements(tmp_path / "defaults.toml")
    assert defaults.model_dump() == type(defaults)().model_dump()
