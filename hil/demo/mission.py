"""Train, flash, uplink, capture, downlink, decode, score."""

from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np

from orbayes.flight import UNKNOWN, Model, Smoothing, classify
from orbayes.flight.core.inference import AS_GIVEN
from orbayes.ground.dataset.indian_pines import load_indian_pines
from orbayes.ground.evaluation.scores import score
from orbayes.ground.maps.decoding import decode_product
from orbayes.ground.training.pipeline import train
from orbayes.hil.demo.later_capture import later_capture
from orbayes.hil.demo.outcome import Outcome
from orbayes.hil.demo.page import write_demo_page
from orbayes.hil.failure import MissionFailure
from orbayes.hil.results.truth import true_classes
from orbayes.hil.runner import PAGE, run_scenario
from orbayes.hil.scenario.reading import read_scenario
from orbayes.shared.files import check_writable, write_whole

_CAPTURE = "indian-pines"


def run_demo(out: Path, *, overwrite: bool = False) -> Outcome:
    """Write everything into the folder `out`, with ``report.html`` last."""
    report, scenario, plan = out / "report.html", out / "scenario.toml", out / "plan.toml"
    for path in (report, scenario, plan, out / "map.tif", out / "confidence.tif", out / "data" / "scene.img"):
        check_writable(path, overwrite=overwrite)

    pines = load_indian_pines()
    split = pines.split()
    run = train(pines.training_set(split), out / "run", overwrite=overwrite)

    pines.write(out / "data", split)
    sight = later_capture(pines)
    cube, cloud = sight.cube.astype(np.uint16), sight.cloud
    replace(pines, cube=cube).write_capture(out / "data" / "later.img")
    for path in (scenario, plan):
        write_whole(path, files(__package__).joinpath(path.name).read_bytes(), overwrite=overwrite)
    result = run_scenario(read_scenario(scenario), out / "mission", overwrite=overwrite, progress=True)
    if not result.passed:
        raise MissionFailure(f"The demo's mission failed.\n{result}\nSee {out / 'mission' / PAGE}.")

    downlinked = result.record.deliveries[_CAPTURE].file
    product = decode_product(
        downlinked, out / "map.tif", confidence=out / "confidence.tif", overwrite=overwrite
    )
    assert product.labels is not None  # the scenario leaves room for the map

    # Probabilities are too large to downlink, but the ground's core gives the satellite's bit for bit.
    model = Model.load(run.sparse)
    before = classify(model, cube, smoothing=Smoothing("none"), probabilities=True)
    after = classify(model, cube, probabilities=True)
    uncorrected = classify(model, cube, probabilities=True, **AS_GIVEN)
    classes = model.description.classes
    test, _ = true_classes(out / "data" / "scene.img", out / "data" / "test.tif", classes)
    training, _ = true_classes(out / "data" / "scene.img", out / "data" / "training.tif", classes)
    truth, test = np.maximum(test, training), np.where(cloud | sight.shadow, -1, test)
    outcome = Outcome(
        report=report,
        model=model,
        density=run.metrics["models"]["sparse"]["density"],
        result=result,
        product=product,
        cloud_unknown=float(np.mean(product.labels[cloud] == UNKNOWN)),
        uncorrected=score(test, uncorrected.labels, classes, uncorrected.probabilities),
        before=score(test, before.labels, classes, before.probabilities),
        after=score(test, product.labels, classes, after.probabilities),
    )
    write_demo_page(outcome, pines, cube, truth, (uncorrected.labels, before.labels, product.labels))
    return outcome
