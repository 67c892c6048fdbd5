import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from affine import Affine
from click.testing import CliRunner
from nacl.signing import SigningKey
from pyproj import Transformer

from orbayes.flight import UNKNOWN, Capture, Model, classify, read_product, write_product
from orbayes.ground import LabelOptions, load_training_set, qualify, train
from orbayes.ground.commands import main
from orbayes.ground.learning import pixels
from orbayes.ground.learning.spectra import class_spectra
from orbayes.ground.learning.suggest import suggest
from orbayes.ground.learning.update import update
from orbayes.ground.model.packing import pack_model
from orbayes.ground.model.traces import learnt_share, pixel_hashes
from orbayes.ground.station.signing import sign_model
from orbayes.ground.training.posterior import SparsePosterior
from orbayes.shared import OrbayesError
from tests.captures import MAP_INFO, write_envi
from tests.ground.training.fields import BRIEF, fields, mapped, some_of, trained
from tests.networks import random_model

CUBE, TRUTH = fields(side=48)
NEW = 5
FIRST_CUBE = np.where((TRUTH == NEW)[..., None], np.roll(CUBE, 8, axis=1), CUBE)
FIRST_TRUTH = np.where(TRUTH == NEW, np.roll(TRUTH, 8, axis=1), TRUTH)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Of a scene in which one class does not occur."""
    recipe = BRIEF.changed(student=False, context="always", teacher={"hidden": (96, 64)})
    return trained(tmp_path_factory.mktemp("run"), FIRST_CUBE, some_of(FIRST_TRUTH), recipe)


@pytest.fixture(scope="module")
def updated(run, tmp_path_factory):
    labels = some_of(TRUTH, 0.05) * (TRUTH == NEW)
    return update(run, CUBE, labels, tmp_path_factory.mktemp("updated"), progress=False)


@pytest.fixture(scope="module")
def product(run, tmp_path_factory):
    path = tmp_path_factory.mktemp("product") / "capture.orbp"
    write_product(Model.load(run.sparse), Capture.from_array(CUBE), path)
    return path


def invoke(*arguments):
    return CliRunner().invoke(main, [str(each) for each in arguments])


def test_suggestions_go_to_the_unknown_class_and_spread_over_its_fields(run):
    picks = suggest(run, CUBE, 20)
    unknown = TRUTH[picks.rows, picks.columns] == NEW
    assert len(set(zip(picks.rows, picks.columns, strict=True))) == 20
    assert unknown.mean() > 0.7
    assert len(set(zip(picks.rows[unknown] // 8, picks.columns[unknown] // 8, strict=True))) >= 3


def test_suggestions_keep_to_where_labels_can_be_had_and_say_if_that_is_too_little(run):
    among = np.zeros(TRUTH.shape, bool)
    among[40, 3:8] = True
    picks = suggest(run, CUBE, 9, among=among)
    assert (sorted(picks.columns), set(picks.rows)) == ([3, 4, 5, 6, 7], {40})
    assert "only 5" in picks.warnings[-1]


def test_a_scene_read_in_windows_gives_the_features_of_the_whole(run, monkeypatch):
    monkeypatch.setattr(pixels, "_VALUES_PER_WINDOW", 128 * 20**2)
    extractor = SparsePosterior.read(run.folder).extractor
    found = pixels.pixels_of_scene(
        run, extractor, [CUBE], None, lambda _, window: TRUTH[window], traced=False
    )
    assert len(found.rows) == TRUTH.size
    assert np.allclose(found.features, extractor.features(CUBE)[found.rows, found.columns], atol=1e-3)


def test_the_stored_posterior_is_the_model_that_flies(run):
    posterior = SparsePosterior.read(run.folder)
    assert pack_model(posterior.flight_network(), posterior.ranges) == run.sparse.read_bytes()


def test_an_update_adds_a_class_and_keeps_the_old_ones(run, updated):
    assert [each.id for each in Model.load(updated.sparse).description.classes] == [2, 5, 7, 11]
    assert (mapped(updated.sparse, CUBE) == TRUTH)[TRUTH == NEW].mean() > 0.9
    before, after = ((mapped(each.sparse, FIRST_CUBE) == FIRST_TRUTH).mean() for each in (run, updated))
    assert after >= before - 0.01


def test_units_that_a_new_class_wakes_do_not_saturate_in_flight(updated):
    """They hardly fired in the first scene, whose ranges they outgrow a hundredfold."""
    assert updated.metrics["models"]["sparse"]["onnx_agreement"] >= 0.998


def test_an_update_keeps_the_projection_and_pattern_and_goes_up_in_a_quarter_of_the_bytes(run, updated):
    old, new = (SparsePosterior.read(each.folder).flight_network() for each in (run, updated))
    assert np.array_equal(old.projection.weight, new.projection.weight)
    for before, after in zip(old.layers[:-1], new.layers[:-1], strict=True):
        assert np.array_equal(before.weight != 0, after.weight != 0)
    base, model, key = Model.load(run.sparse), Model.load(updated.sparse), SigningKey(bytes(32))
    assert len(sign_model(model, key, 1, base=base)) <= len(sign_model(model, key, 1)) / 4


def test_a_class_that_was_learnt_is_no_longer_novel(run, updated):
    def flagged(each):
        model = Model.load(each.sparse)
        return (classify(model, CUBE, novelty=True).novelty > model.novelty_threshold(0.01))[
            TRUTH == NEW
        ].mean()

    assert flagged(updated) < 0.5 < flagged(run)


def test_a_class_as_varied_as_cloud_is_known_once_it_is_taught(run, tmp_path):
    cube, cloud = FIRST_CUBE.copy(), np.zeros(TRUTH.shape, int)
    cube[:16] = CUBE.mean() + CUBE.std() * np.linspace(1, 4, 48)[:, None] + 0.1 * (CUBE[:16] - CUBE.mean())
    cloud[2:14] = 20
    new = update(run, cube, some_of(cloud, 0.1), tmp_path, progress=False)
    before, after = (classify(Model.load(each.sparse), cube).labels[2:14] == UNKNOWN for each in (run, new))
    assert before.mean() > 0.7
    assert after.mean() < 0.05
    assert new.metrics["update"]["right_after"] > 0.9


def test_an_update_claims_nothing_for_a_capture_that_stays_unknown(run, tmp_path):
    cube = CUBE.copy()
    cube[..., ::2] = CUBE.mean()
    new = update(run, cube, some_of(TRUTH, 0.02), tmp_path / "new", progress=False)
    assert (classify(Model.load(new.sparse), cube).labels == UNKNOWN).all()
    assert new.metrics["update"]["right_after"] == 0
    assert any(
        "100% of the new labels' pixels are still unknown" in each for each in new.metrics["update"]["faults"]
    )
    assert "bands are dead" in suggest(run, cube, 3).warnings[-1]
    with pytest.raises(OrbayesError, match="other units"):
        update(run, CUBE * 1e4, some_of(TRUTH, 0.02), tmp_path / "other", progress=False)


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_dead_capture_among_products_leaves_only_its_own_pixels_unknown(run, tmp_path, names):
    dead = FIRST_CUBE.copy()
    dead[..., ::2] = CUBE.mean()
    lines = ["product,row,column,class"]
    for name, cube, count in zip(names, (dead, FIRST_CUBE), (2, 8), strict=True):
        write_product(Model.load(run.sparse), Capture.from_array(cube), tmp_path / "down" / f"{name}.orbp")
        spectra = read_product(tmp_path / "down" / f"{name}.orbp").spectra
        places = zip(spectra.rows[:count], spectra.columns[:count], strict=True)
        lines += [f"{name},{row},{column},{FIRST_TRUTH[row, column]}" for row, column in places]
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    new = update(run, tmp_path / "down", tmp_path / "labels.csv", tmp_path / "new", progress=False)
    assert 0.5 <= new.metrics["update"]["right_after"] <= 0.8


def test_a_table_of_suggestions_from_a_product_comes_back_as_labels_with_a_new_name(
    updated, product, tmp_path
):
    """The product is the old model's, and the run already an update of it."""
    table = tmp_path / "ask.csv"
    assert invoke("suggest", updated.folder, product, "--count", 12, "--out", table).exit_code == 0
    rows = list(csv.DictReader(table.read_text().splitlines()))
    spectra = read_product(product).spectra
    assert {(int(row["row"]), int(row["column"])) for row in rows} <= set(
        zip(spectra.rows, spectra.columns, strict=True)
    )
    for row in rows[:9]:
        row["class"] = "ice"
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    result = invoke("update", updated.folder, product, "--labels", table, "--out", tmp_path / "new", "--json")
    facts = json.loads(result.stdout)["update"]
    assert (facts["pixels"], [each["name"] for each in facts["new_classes"]]) == (9, ["ice"])


def test_an_update_merges_as_training_did_and_gives_no_new_class_a_merged_id(tmp_path):
    labels = some_of(np.where(TRUTH == 11, 8, TRUTH))
    merged = load_training_set(CUBE, labels, label_options=LabelOptions(merge={"wet": np.array([2, 8])}))
    first = train(merged, tmp_path / "first", BRIEF.changed(student=False), report=False, progress=False)
    (tmp_path / "new.csv").write_text("row,column,class\n0,0,8\n0,1,8\n9,9,pond\n")
    second = update(first, CUBE, tmp_path / "new.csv", tmp_path / "second", progress=False)
    taught = {each["name"]: each["training"] for each in second.metrics["classes"] if each["training"]}
    assert taught == {"wet": 2, "pond": 1}
    (tmp_path / "new.csv").write_text("row,column,class\n9,9,pond\n")
    third = update(first, CUBE, tmp_path / "new.csv", tmp_path / "third", progress=False)
    assert [(each["id"], each["name"]) for each in third.metrics["update"]["new_classes"]] == [(9, "pond")]


def test_a_geopackage_has_its_points_at_the_centres_of_the_pixels(run, tmp_path):
    place = {"crs": "EPSG:32633", "transform": Affine(30, 0, 500_000, 0, -30, 5_000_000)}
    with rasterio.open(tmp_path / "scene.tif", "w", "GTiff", 48, 48, 12, dtype="uint16", **place) as file:
        file.write(CUBE.transpose(2, 0, 1))
    suggest(run, tmp_path / "scene.tif", 5).write(tmp_path / "ask.gpkg")
    meta, _, points, (rows, columns, classes, *_) = pyogrio.raw.read(tmp_path / "ask.gpkg")
    x, y = np.array([np.frombuffer(point[5:], "<f8") for point in points]).T
    assert (meta["crs"], any(classes)) == ("EPSG:32633", False)
    assert np.array_equal([x, y], [500_015 + 30 * columns, 4_999_985 - 30 * rows])


def test_requests_that_cannot_be_met_name_their_cause(run, product, tmp_path):
    foreign = tmp_path / "foreign.orbp"
    write_product(random_model(bands=12), Capture.from_array(CUBE), foreign)
    elsewhere = np.full(TRUTH.shape, 2)
    elsewhere[read_product(product).spectra.rows, read_product(product).spectra.columns] = 0
    damaged = shutil.copytree(run.folder, tmp_path / "damaged")
    (damaged / "sparse.safetensors").write_bytes((damaged / "sparse.safetensors").read_bytes()[:5000])
    for words, request in {
        "which is not from": lambda: suggest(run, foreign, 3),
        "has 5 bands": lambda: suggest(run, CUBE[..., :5], 3),
        "not a finished run": lambda: suggest(tmp_path, CUBE, 3),
        "is damaged": lambda: suggest(damaged, CUBE, 3),
        "georeferenced": lambda: suggest(run, CUBE, 3).write(tmp_path / "out.gpkg"),
        ".csv or .gpkg": lambda: suggest(run, CUBE, 3).write(tmp_path / "out.xlsx"),
        "spectra are not in the product": lambda: update(run, product, elsewhere, tmp_path / "out"),
        "--overwrite": lambda: update(run, CUBE, TRUTH, run.folder),
    }.items():
        with pytest.raises(OrbayesError, match=words):
            request()
    assert not list(tmp_path.glob("out*"))


def test_an_update_from_a_few_right_labels_has_no_fault_and_keeps_its_calibration(updated):
    facts = updated.metrics["update"]
    assert (facts["faults"], facts["held_out"], facts["temperature_factor"]) == ([], None, 1)


def test_an_update_names_wrong_labels_in_its_summary(run, tmp_path):
    wrong = np.zeros_like(TRUTH)
    wrong.flat[np.flatnonzero(TRUTH == 2)[::29]] = 7
    np.save(tmp_path / "scene.npy", CUBE)
    np.save(tmp_path / "wrong.npy", wrong)
    arguments = (tmp_path / "scene.npy", "--labels", tmp_path / "wrong.npy", "--out", tmp_path / "new")
    summary = invoke("update", run.folder, *arguments).stdout
    assert "Fault: 20 of 20 labels of known classes contradict" in summary


def test_an_update_that_damages_a_class_says_so_and_fails_to_qualify(run, tmp_path):
    wrong = 2 * (some_of(TRUTH, 0.3) == 7)  # a small class, which rehearsal protects least
    damaged = update(run, CUBE, wrong, tmp_path / "new", progress=False)
    assert any("of what the old model called" in fault for fault in damaged.metrics["update"]["faults"])
    unseen = FIRST_TRUTH * (some_of(FIRST_TRUTH) == 0)
    assert qualify(run.sparse, FIRST_CUBE, unseen, tmp_path / "old").passed
    result = qualify(damaged.sparse, FIRST_CUBE, unseen, tmp_path / "verdict", against=run.sparse)
    assert [each.verdict for each in result.comparison.classes] == ["within noise", "worse", "within noise"]
    assert any(check.claim.startswith("No class") and not check.passed for check in result.checks)


def test_an_update_with_enough_labels_softens_an_overconfident_model(run, tmp_path):
    noisy, _ = fields(side=48, noise=700, seed=4)
    folder, old = shutil.copytree(run.folder, tmp_path / "old"), SparsePosterior.read(run.folder)
    sharp = replace(old.calibration, temperature=old.calibration.temperature / 8)
    (folder / "sparse.safetensors").unlink()
    replace(old, calibration=sharp).write(folder)
    new = update(folder, noisy, some_of(TRUTH, 0.2), tmp_path / "new", progress=False)
    assert new.metrics["update"]["temperature_factor"] > 2
    assert SparsePosterior.read(new.folder).calibration.temperature > 2 * sharp.temperature


def test_a_model_knows_the_pixels_of_its_training_and_of_its_update(updated):
    model, taught = Model.load(updated.sparse), some_of(TRUTH, 0.05) == NEW

    def share(cube, chosen):
        return learnt_share(model._traces, pixel_hashes(cube.astype("f4"), chosen, (0, 0), model.description))

    assert share(FIRST_CUBE, some_of(FIRST_TRUTH) > 0) == share(CUBE, taught) == 1
    assert share(fields(side=48, seed=4)[0], TRUTH > 0) == 0
    assert share(FIRST_CUBE, TRUTH != NEW) == pytest.approx(0.4, abs=0.12)  # some spectra occur twice


@pytest.fixture(scope="module")
def downlink(run, tmp_path_factory):
    """Three captures with the new class and one without, two of them placed, and two files of no use."""
    folder = tmp_path_factory.mktemp("downlink")
    places = {1: MAP_INFO, 2: MAP_INFO.replace("16, North", "17, North")}
    for seed in range(4):
        cube = fields(side=48, seed=seed)[0] if seed else FIRST_CUBE
        capture = Capture.open(write_envi(folder / "raw.bil", cube, extra=places.get(seed, "")))
        write_product(Model.load(run.sparse), capture, folder / f"={seed}.orbp")
    write_product(random_model(bands=12), Capture.from_array(CUBE), folder / "foreign.orbp")
    (folder / "cut.orbp").write_bytes((folder / "=1.orbp").read_bytes()[:99])
    return folder


def test_suggestions_spread_over_the_products_that_need_them(run, downlink):
    picks = suggest(run, downlink, 24)
    counts = [int((picks.products == f"={seed}").sum()) for seed in range(4)]
    assert min(counts[1:]) >= 4 > counts[0]
    assert [warning.split(".")[0] for warning in picks.warnings] == ["Left out cut", "Left out foreign"]


@pytest.mark.parametrize("suffix", [".csv", ".gpkg"])
def test_each_answer_teaches_the_pixel_of_its_own_product(run, downlink, tmp_path, suffix):
    """The captures send pixels at the same rows and columns, of other classes."""
    path = tmp_path / f"ask{suffix}"
    assert invoke("suggest", run.folder, downlink, "--count", 40, "--out", path).exit_code == 0
    meta, _, points, columns = pyogrio.raw.read(path)
    table = dict(zip(meta["fields"], columns, strict=True))
    seeds, down, across = (
        [int(name[-1]) for name in table["product"]],
        *(table[k].astype(int) for k in ("row", "column")),
    )
    truths = np.stack([FIRST_TRUTH, *(fields(side=48, seed=seed)[1] for seed in (1, 2, 3))])
    table["class"] = truths[seeds, down, across].astype(str).astype(object)
    path.unlink()
    pyogrio.raw.write(
        path, points, list(table.values()), list(table), crs=meta["crs"], geometry_type=meta["geometry_type"]
    )
    if suffix == ".gpkg":
        for seed, row, column, point in zip(seeds, down, across, shapely.from_wkb(points), strict=True):
            to_degrees = Transformer.from_crs(32615 + seed, 4326, always_xy=True).transform
            centre = to_degrees(500_010 + 20 * column, 4_479_990 - 20 * row)
            assert (point.x, point.y) == pytest.approx(centre, abs=1e-7) if seed in (1, 2) else point is None
    new = update(run, downlink, path, tmp_path / "new", progress=False)
    assert (new.metrics["update"]["pixels"], new.metrics["lost_labels"], new.metrics["warnings"]) == (
        40,
        {},
        [],
    )
    assert (mapped(new.sparse, CUBE) == TRUTH).mean() > 0.95


def test_labels_are_never_put_on_another_product_or_scene(run, downlink, tmp_path):
    spectra = read_product(downlink / "=1.orbp").spectra
    pixel = f"{spectra.rows[0]},{spectra.columns[0]}"
    (tmp_path / "both.csv").write_text(f"product,row,column,class\n=1,{pixel},2\n=2,{pixel},7\n")
    (tmp_path / "bare.csv").write_text(f"row,column,class\n{pixel},2\n")
    (tmp_path / "classless.csv").write_text(f"product,row,column\n=1,{pixel}\n")
    for words, source, labels in (
        ("no field that could hold classes", downlink, "classless.csv"),
        ("does not say which of the 6 products", downlink, "bare.csv"),
        ("labels are of other products", downlink / "=3.orbp", "both.csv"),
        ("labels several products", CUBE, "both.csv"),
        ("is no product", [downlink, downlink / "raw.hdr"], "both.csv"),
    ):
        with pytest.raises(OrbayesError, match=words):
            update(run, source, tmp_path / labels, tmp_path / "new", progress=False)
    new = update(run, downlink / "=1.orbp", tmp_path / "both.csv", tmp_path / "new", progress=False)
    assert (new.metrics["update"]["pixels"], list(new.metrics["lost_labels"].values())) == (1, [1])


def test_a_run_knows_the_mean_spectrum_of_each_class_even_of_one_from_an_update(updated):
    means = class_spectra(SparsePosterior.read(updated.folder))
    truths = {number: CUBE[number == TRUTH].mean(axis=0) for number in (2, 5, 7, 11)}
    for number, mean in means.items():
        misses = {other: np.abs(mean - truth).mean() for other, truth in truths.items()}
        assert misses.pop(number) < (0.5 if number == NEW else 0.15) * min(misses.values())
    assert means.keys() == truths.keys()
