"""From a model image and labelled captures to a verdict, as a page, JSON and JUnit."""

import json
import math
import time
from os import PathLike
from pathlib import Path

from orbayes.flight import Model
from orbayes.ground.dataset.sources import find_scenes
from orbayes.ground.maps.scenes import as_model
from orbayes.ground.qualification import verdict
from orbayes.ground.qualification.accuracy import compare, measure_accuracy, scores_of
from orbayes.ground.qualification.answers import collect_answers
from orbayes.ground.qualification.costs import differing_pixels, measure_costs, read_satellite
from orbayes.ground.qualification.page import write_qualification_page
from orbayes.ground.qualification.requirements import Requirements, read_requirements
from orbayes.ground.qualification.result import Qualification
from orbayes.ground.qualification.stress import stress_curves
from orbayes.ground.qualification.windows import labelled_windows
from orbayes.ground.report.checks import junit_xml
from orbayes.ground.scenes.options import Files, LabelOptions, SceneOptions
from orbayes.shared.files import check_writable, write_whole

PAGE, JSON, JUNIT = "qualification.html", "qualification.json", "junit.xml"


def qualify(
    model: Model | str | PathLike,
    scenes: Files,
    labels: Files,
    out: str | PathLike,
    *,
    against: Model | str | PathLike | None = None,
    require: str | PathLike | None = None,
    scene_options: SceneOptions | None = None,
    label_options: LabelOptions | None = None,
    overwrite: bool = False,
) -> Qualification:
    """Test whether a model is fit to fly. One that fails raises nothing: see the result's ``passed``.

    Parameters
    ----------
    scenes, labels
        Captures and their labels, in any form that training takes. The model should not have learnt them.
    out
        The folder for ``qualification.html``, ``qualification.json`` and ``junit.xml``.
    against
        The model that this one would replace.
    require
        A TOML file of limits, which replace or add to the defaults.

    Raises
    ------
    OrbayesError
        If an input cannot be used, or an output is there and `overwrite` is false.
    """
    started, out = time.perf_counter(), Path(out)
    new, old = as_model(model), None if against is None else as_model(against)
    limits = Requirements() if require is None else read_requirements(require)
    satellite = read_satellite(limits.budget, Path(require or ".").parent)
    for name in (PAGE, JSON, JUNIT):
        check_writable(out / name, overwrite=overwrite)

    sources = find_scenes(scenes, labels, scene_options)
    answers = collect_answers(new, sources, label_options)
    accuracy = measure_accuracy(answers)
    checks = list(verdict.accuracy_checks(accuracy, limits))
    warnings = [*verdict.caveats(accuracy), *answers.warnings]
    comparison = None
    if old:
        before = collect_answers(old, sources, label_options)
        comparison = compare(answers, before)
        checks += verdict.comparison_checks(comparison, limits)
        warnings += before.warnings

    windows = list(labelled_windows(answers))
    curves = tuple(stress_curves(answers, windows, limits.stress))
    shape = limits.budget.capture or max((each.grid.shape for each in answers.captures), key=math.prod)
    costs = measure_costs(new, old, windows[0], shape, satellite, limits.budget)
    differing = sum(differing_pixels(new, window) for window in windows)
    checks += verdict.flight_checks(curves, costs, differing, sum(each.cube[..., 0].size for each in windows))

    result = Qualification(
        model=new,
        old=old,
        requirements=limits,
        checks=tuple(checks),
        warnings=tuple(dict.fromkeys(warnings)),
        scores=scores_of(answers),
        accuracy=accuracy,
        comparison=comparison,
        stress=curves,
        stress_pixels=sum(len(window.truth) for window in windows),
        costs=costs,
    )
    write_qualification_page(out / PAGE, result, answers, overwrite=overwrite)
    write_whole(
        out / JSON, json.dumps(result.as_json(), indent=2, allow_nan=False).encode(), overwrite=overwrite
    )
    write_whole(out / JUNIT, junit_xml(new.name, checks, time.perf_counter() - started), overwrite=overwrite)
    return result
