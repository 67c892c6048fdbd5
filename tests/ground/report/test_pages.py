from pathlib import Path

import numpy as np
import pytest
from rasterio.crs import CRS

from orbayes.flight import classify
from orbayes.ground.dataset.training_set import Tile, TrainingSet
from orbayes.ground.evaluation.scores import score
from orbayes.ground.labels.classes import UNLABELLED
from orbayes.ground.report.run_page import write_report
from orbayes.ground.scenes import Grid
from orbayes.shared.units import format_size
from tests.ground.maps.fields import COLOURS, PLACE, answer, field_model, landscape, orbayes, save_model

HOSTILE = ("<script>alert(1)</script>", "=1+1", '"><img src=x onerror=alert(2)>$\\frac{$ {{7*7}}')
PIXEL_OF = """(image, [row, column]) => {
    const canvas = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
    canvas.drawImage(image, 0, 0);
    return [...canvas.getImageData(column, row, 1, 1).data];
}"""


@pytest.fixture
def visit(browser):
    """Opens a page with its security policy ignored, so that only escaping keeps names from running."""
    context, surprises = browser.new_context(bypass_csp=True, offline=True), []
    context.set_default_timeout(120_000)

    def opened(path):
        page, address = context.new_page(), Path(path).resolve().as_uri()
        for event in ("dialog", "pageerror", "console"):
            page.on(event, lambda happening: surprises.append(happening))
        page.on("request", lambda request: request.url == address or surprises.append(request.url))
        page.goto(address)
        assert page.locator("script, [onerror]").count() == 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        for width in (1280, 400):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield opened
    context.close()
    assert not surprises


def report(folder, training_set, model, scores):
    (folder / "sparse.orb").write_bytes(model.image)
    metrics = {
        "models": {"sparse": {"id": model.id, "density": 0.03, "faults": []}},
        "density_curve": [{"density": 0.01, "accuracy": 0.8}, {"density": 0.03, "accuracy": 0.9}],
        "validation": {"refitted": False},
        "recipe": {"method": "stabilised", "seed": 0},
        "versions": {},
    }
    write_report(folder, training_set, metrics, scores)


def test_a_run_s_report_shows_its_facts_and_keeps_names_as_text(visit, tmp_path):
    model, (cube, truth) = field_model(names=HOSTILE), landscape()
    held = np.indices(truth.shape)[0] >= 30
    training, validation = (np.where(part, truth, UNLABELLED).astype(np.int16) for part in (~held, held))
    training_set = TrainingSet(
        model.description,
        (
            Tile(
                cube.astype(np.float32),
                training,
                validation,
                HOSTILE[0],
                grid=Grid(40, 50, PLACE["transform"], CRS.from_epsg(32633)),
            ),
        ),
        "whole blocks of 10 rows",
        lost_labels={"outside the scene": 63},
        warnings=(f"{HOSTILE[2]} is rare",),
    )
    mapped = classify(model, cube, probabilities=True)
    scores = score(validation, mapped.labels, model.description.classes, mapped.probabilities)
    report(tmp_path, training_set, model, {"sparse": scores})

    page = visit(tmp_path / "report.html")
    text = page.inner_text("body")
    accuracy = (mapped.labels == truth)[held].mean()
    for fact in (
        "whole blocks of 10 rows",
        "outside the scene",
        f"{accuracy:.1%}",
        format_size(len(model.image)),
    ):
        assert fact in text
    assert f"{0.09 * (mapped.labels == 0).sum():.2f}" in text  # hectares
    for place in (".legend li", ".matrix thead th", ".matrix tbody th"):
        assert tuple(page.locator(place).all_text_contents()) == HOSTILE
    assert page.get_by_alt_text("Accuracy against density").is_visible()
    assert page.get_by_alt_text("Reliability").is_visible()
    shown = page.get_by_alt_text("Map", exact=True).evaluate(PIXEL_OF, [4, 19])
    assert shown == [*bytes.fromhex(COLOURS[mapped.labels[4, 19]][1:]), 255]


def test_an_assessment_s_page_and_json_keep_names_as_text(visit, desk):
    save_model(Path("odd.orb"), names=HOSTILE)
    orbayes("classify odd.orb scene.tif --out m.tif --probabilities p.tif --false-alarm-rate 0.01")
    orbayes("classify odd.orb scene.tif --out rough.tif --smooth none")
    told = answer(
        "evaluate m.tif --labels labels.tif --probabilities p.tif --against rough.tif --report m.html"
    )
    assert tuple(entry["name"] for entry in told["classes"]) == HOSTILE
    page = visit("m.html")
    assert tuple(page.locator(".matrix thead th").all_text_contents()) == (*HOSTILE, "unknown")
    assert f"{told['classes'][0]['hectares']:,.2f}" in page.inner_text("body")


def test_a_report_without_validation_claims_no_accuracy(tmp_path):
    model, (cube, truth) = field_model(), landscape()
    tile = Tile(cube.astype(np.float32), truth.astype(np.int16), np.full(truth.shape, UNLABELLED, np.int16))
    training_set = TrainingSet(model.description, (tile,), "none")
    report(tmp_path, training_set, model, {})
    assert "no accuracy is known" in (tmp_path / "report.html").read_text()
