import json
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from orbayes.ground import evaluate_maps
from tests.ground.maps.fields import (
    PLACE,
    answer,
    landscape,
    orbayes,
    read_tif,
    refusal,
    save_model,
    save_tif,
)


@pytest.mark.parametrize("suffix", ["npy", "tif"])
def test_figures_are_those_of_the_files(desk, suffix):
    orbayes(f"classify model.orb scene.{suffix} --out m.{suffix} --probabilities p.{suffix} --smooth none")
    told = answer(f"evaluate m.{suffix} --labels labels.{suffix} --probabilities p.{suffix}")
    read = np.load if suffix == "npy" else read_tif
    truth, mapped, probabilities = desk[2].ravel() + 1, read(f"m.{suffix}").ravel(), read(f"p.{suffix}")
    assert told["accuracy"] == pytest.approx(metrics.accuracy_score(truth, mapped))
    assert told["kappa"] == pytest.approx(metrics.cohen_kappa_score(truth, mapped))
    assert told["brier"] == pytest.approx(metrics.brier_score_loss(truth, probabilities.reshape(-1, 3)))
    sure = probabilities.max(axis=-1).ravel()
    gaps = [(sure - (mapped == truth))[(sure * 15).astype(int) == part].sum() for part in range(15)]
    assert told["ece"] == pytest.approx(np.abs(gaps).sum() / truth.size, abs=1e-5)
    pixels = np.bincount(mapped)[1:]
    assert [entry["mapped_pixels"] for entry in told["classes"]] == pixels.tolist()
    hectares = [entry["hectares"] for entry in told["classes"]]
    assert hectares == ([None] * 3 if suffix == "npy" else pytest.approx(0.09 * pixels))


def test_another_program_s_arrays_are_scored(desk):
    np.save("m.npy", [[1, 1, 0], [4, 4, 4]])
    np.save("l.npy", [[1, 2, 4], [4, 0, 4]])
    np.save("p.npy", [[[0.5, 0.25, 0.25]] * 3, [[0, 0, 1]] * 3])
    told = answer("evaluate m.npy --labels l.npy --probabilities p.npy --unlabelled 0")
    assert (told["pixels"], told["no_data_pixels"], told["accuracy"]) == (4, 1, 0.75)
    assert told["brier"] == pytest.approx((0.375 + 0.875) / 4)
    assert answer("evaluate m.npy --labels l.npy")["brier"] is None


def test_probabilities_keep_their_classes_when_one_is_neither_mapped_nor_labelled(desk):
    np.save("m.npy", [[1, 3]])
    np.save("p.npy", [[[0.6, 0.4, 0], [0, 0.2, 0.8]]])
    assert answer("evaluate m.npy --labels m.npy --probabilities p.npy")["brier"] == pytest.approx(0.2)


def test_labels_of_a_class_that_the_model_lacks_are_errors(desk):
    orbayes("classify model.orb scene.npy --out m.npy --probabilities p.npy")
    np.save("l.npy", np.full((40, 50), 9))
    told = answer("evaluate m.npy --labels l.npy --probabilities p.npy")
    assert told["accuracy"] == 0
    assert told["brier"] > 1
    assert "2,000 pixels" in told["warnings"][0]


def test_named_points_in_another_projection_meet_the_map_s_classes(desk):
    from rasterio.warp import transform

    orbayes("classify model.orb scene.tif --out m.tif")
    places = [(4, 6, "forest"), (4, 19, "maize"), (4, 32, "maize"), (400, 0, "water")]  # the third is water
    features = []
    for row, column, name in places:
        x, y = PLACE["transform"] @ (column + 0.5, row + 0.5)
        point = np.ravel(transform(PLACE["crs"], "EPSG:4326", [x], [y])).tolist()
        geometry = {"type": "Point", "coordinates": point}
        features.append({"type": "Feature", "properties": {"class": name}, "geometry": geometry})
    Path("points.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    told = answer("evaluate m.tif --labels points.geojson")
    assert told["confusion"] == [[1, 0, 0], [0, 1, 1], [0, 0, 0]]
    assert told["warnings"] == ["Not scored: points outside the scenes (1)."]


def test_several_maps_are_scored_as_one(desk):
    for name, array in {"m1": [[1, 2]], "l1": [[1, 1]], "m2": [[3], [3], [3]], "l2": [[3], [3], [2]]}.items():
        np.save(name, array)
    told = answer("evaluate m1.npy m2.npy --labels l1.npy --labels l2.npy")
    assert told["confusion"] == [[1, 1, 0], [0, 0, 1], [0, 0, 2]]


def test_folders_are_paired_by_scene_name(desk):
    np.save("other.npy", landscape(seed=1)[0])
    orbayes("classify model.orb scene.npy other.npy --out new --probabilities new --confidence new")
    orbayes("classify model.orb other.npy scene.npy --out old --smooth none")
    by_file = "".join(
        f" new/{name}.npy --probabilities new/{name}.probabilities.npy --against old/{name}.npy"
        for name in ("other", "scene")
    )
    told = answer("evaluate new --labels labels.npy --probabilities new --against old")
    assert told == answer(f"evaluate --labels labels.npy {by_file}")
    assert told["pixels"] == 4000
    assert "no probabilities" in refusal("evaluate new --labels labels.npy --probabilities old")


def test_against_counts_what_changed_and_what_that_fixed_or_broke(desk):
    save_model(Path("flying.orb"), lean=3)
    orbayes("classify flying.orb scene.npy --out old.npy")
    orbayes("classify model.orb scene.npy --out new.npy")
    told = answer("evaluate new.npy --labels labels.npy --against old.npy")["against"]
    new, old, truth = np.load("new.npy"), np.load("old.npy"), np.load("labels.npy")
    assert told["changed_pixels"] == (new != old).sum() > 0
    assert told["fixed"] == ((new == truth) & (old != truth)).sum()
    assert told["broken"] == ((new != truth) & (old == truth)).sum()
    assert told["accuracy"] == pytest.approx((old == truth).mean())
    assert told["transitions"][0][1] == ((old == 1) & (new == 2)).sum()
    assert "Largest changes" in orbayes("evaluate new.npy --labels labels.npy --against old.npy").stdout


def test_against_follows_names_when_a_model_numbers_its_classes_anew(desk):
    save_model(Path("shifted.orb"), ids=(2, 3, 4))
    orbayes("classify shifted.orb scene.npy --out old.npy")
    orbayes("classify model.orb scene.npy --out new.npy")
    told = answer("evaluate new.npy --labels labels.npy --against old.npy")
    assert told["against"]["changed_pixels"] == 0
    assert "matched by name" in told["warnings"][0]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("absent.tif --labels labels.tif", "absent.tif"),
        ("scene.tif --labels labels.tif", "4 bands"),
        ("c.tif --labels labels.tif", "holds a confidence layer"),
        ("fractions.npy --labels labels.npy", "classes are whole numbers"),
        ("m.tif --labels empty.npy", "label"),
        ("m.tif --labels labels.tif --probabilities c.tif", "holds a confidence layer"),
        ("m.tif --labels labels.tif --probabilities percent.npy", "sum to 100"),
        ("m.tif --labels labels.tif --probabilities p.tif --probabilities p.tif", "once for each map"),
        ("m.tif --labels labels.tif --against elsewhere.tif", "same scene"),
        ("m.tif --labels labels.tif --report m.tif --overwrite", ".html"),
    ],
)
def test_a_refusal_names_its_cause(desk, line, named):
    orbayes("classify model.orb scene.tif --out m.tif --confidence c.tif --probabilities p.tif")
    np.save("fractions.npy", read_tif("c.tif"))
    np.save("percent.npy", 100 * read_tif("p.tif"))
    np.save("empty.npy", np.zeros((40, 50), int))
    moved = PLACE["transform"] @ PLACE["transform"].translation(1, 0)
    save_tif("elsewhere.tif", read_tif("m.tif"), PLACE | {"transform": moved})
    assert named in refusal(f"evaluate {line}")


def test_labels_that_number_the_maps_names_differently_are_matched_by_name(desk):
    Path("l.csv").write_text("row,column,class,name\n0,0,3,forest\n0,30,1,water\n")
    orbayes("classify model.orb scene.npy --out m.npy")
    Path("names.csv").write_text("row,column,class\n0,0,forest\n0,30,water\n")
    numbered, named = (answer(f"evaluate m.npy --labels {name}.csv") for name in ("l", "names"))
    assert "its 3 'forest' is class" in numbered["warnings"][0]
    assert {**numbered, "warnings": []} == {**named, "warnings": []}


def test_a_merge_that_the_map_does_not_share_is_pointed_out(desk):
    orbayes("classify model.orb scene.npy --out m.npy")
    (warning,) = answer("evaluate m.npy --labels labels.npy --merge forest=maize")["warnings"]
    assert "not the map" in warning
    assert "'maize'" in warning


def test_class_0_is_not_left_out_of_the_scores_silently(desk):
    save_model(Path("zero.orb"), ids=(0, 1, 2))
    np.save("from_zero.npy", desk[2])
    orbayes("classify zero.orb scene.npy --out m.npy")
    assert "--unlabelled -1" in answer("evaluate m.npy --labels from_zero.npy")["warnings"][0]
    told = answer("evaluate m.npy --labels from_zero.npy --unlabelled -1")
    assert (told["pixels"], told["warnings"]) == (desk[2].size, [])


def test_0_in_another_program_s_map_is_a_class_unless_it_is_declared_no_data(desk):
    save_tif("m.tif", np.uint8([[0, 0, 0, 1]]))
    save_tif("declared.tif", np.uint8([[0, 0, 0, 1]]), nodata=0)
    np.save("l.npy", [[0, 0, 1, 1]])
    for line, figures in (
        ("m.tif --unlabelled -1", (4, 0.75)),
        ("m.tif", (2, 0.5)),
        ("declared.tif", (1, 1)),
    ):
        told = answer(f"evaluate {line} --labels l.npy")
        assert (told["pixels"], told["accuracy"]) == figures


def test_a_value_that_resampling_made_up_is_refused(desk):
    save_model(Path("odd.orb"), ids=(1, 5, 9))
    orbayes("classify odd.orb scene.npy --out m.npy")
    np.load("m.npy", mmap_mode="r+")[0, 0] = 7
    for line in ("evaluate m.npy --labels labels.npy", "inspect m.npy"):
        assert "the value 7, which is none of the classes" in refusal(line)


def test_the_function_takes_labels_as_an_array(desk):
    orbayes("classify model.orb scene.tif --out m.tif")
    assert (
        evaluate_maps("m.tif", desk[2] + 1).scores.accuracy
        == answer("evaluate m.tif --labels labels.tif")["accuracy"]
    )
