"""The studies of captures that training never saw: modelled ones of Indian Pines, and real ones."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_erosion
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.accuracy import captures, weather
from benchmarks.accuracy.comparison import default_recipe, seeds
from benchmarks.accuracy.flown import trained
from benchmarks.accuracy.skies import TEST_SKIES, Sky
from benchmarks.scenes import reference_split
from benchmarks.studies.section import Section
from benchmarks.studies.study import Cell, Results, Scale, Study
from orbayes.flight import UNKNOWN, Classification, Model, classify
from orbayes.ground import load_indian_pines
from orbayes.ground.training.recipe import Recipe
from rigs.class_ids import class_ids
from rigs.real_tasks import TASKS, Fold, LabelledCapture, slovenia_dates
from rigs.reference_data import REFERENCE_DATA

_SURE = 0.8
_UNCHANGED = "the training capture"
_SVM_PIXELS = 2500
_SVM_GRID = {"svc__C": (1, 10, 100), "svc__gamma": (0.1, 1.0)}  # gamma in units of one over the bands
_FILLING_PIXELS = 200  # test pixels, that a class needs to fill a capture


def _scored(model: Model, results: Iterable[tuple[Classification, NDArray]]) -> dict[str, float]:
    """Percentages of the pixels with an id above 0. Unknown counts as wrong."""
    labels, confidence, truth = (
        np.concatenate(column)
        for column in zip(
            *((r.labels[t > 0], r.confidence[t > 0], t[t > 0]) for r, t in results), strict=True
        )
    )
    right = class_ids(model)[labels] == truth
    return {
        "accuracy": 100 * float(right.mean()),
        "confidence": 100 * float(confidence.mean()),
        "wrong": 100 * float((~right & (labels != UNKNOWN)).mean()),
        "sure_and_wrong": 100 * float((~right & (confidence >= _SURE)).mean()),
        "unknown": 100 * float((labels == UNKNOWN).mean()),
    }


def _pines_model(cache: Path, recipe: Recipe) -> tuple[Model, NDArray]:
    run = trained(cache, reference_split("disjoint", recipe.seed).training_set, recipe)
    return Model.load(run.sparse), np.load(REFERENCE_DATA / "indian_pines/disjoint_test.npy")


def modelled_captures(cache: Path, recipe: Recipe, names: Sequence[str]) -> dict[str, Any]:
    model, truth = _pines_model(cache, recipe)
    makers = {
        _UNCHANGED: lambda: load_indian_pines().cube,
        **captures.SKY_CAPTURES,
        **captures.CAMERA_CAPTURES,
    }
    record = {}
    for name in names:
        cube = makers[name]()
        parts = ((classify(model, cube[part]), truth[part]) for part in captures.parts())
        record[name] = _scored(model, [(classify(model, cube), truth)]) | {
            "parts": _scored(model, parts)["accuracy"],
            "uncorrected": _scored(model, [(classify(model, cube, correction=False), truth)])["accuracy"],
        }
    return record


def _modelled_cells(scale: Scale) -> dict:
    names = (_UNCHANGED, *captures.SKY_CAPTURES, *captures.CAMERA_CAPTURES)
    chosen = scale.choose(names, names[:2])
    return {
        seed: Cell(modelled_captures, default_recipe(scale, seed, student=False), chosen)
        for seed in seeds(scale)
    }


def _write_modelled(section: Section, results: Results) -> None:
    section.text(
        f"""The disjoint split (16 classes, mean of {len(results)} seeds), with the scene recorded again by a
        model of another sky or camera. The skies are runs of 6S that are not in the simulator's table, and no
        model is told the sun's height or the zero of the counts. Unknown counts as wrong. Parts are the
        scene's quarters and thirds, each classified alone. The last column is with `--no-correction`."""
    )
    columns = ("accuracy", "confidence", "sure_and_wrong", "parts", "uncorrected")
    records = list(results.values())

    def row(title: str, names: Sequence[str]) -> list[str]:
        return [title, *(f"{np.mean([r[n][c] for r in records for n in names]):.1f}" for c in columns)]

    skies = [name for name in records[0] if name in captures.SKY_CAPTURES]
    rows = [row(name[0].upper() + name[1:], [name]) for name in records[0]]
    rows.insert(1 + len(skies), row(f"**Mean of the {len(skies)} skies**", skies))
    header = ("Capture", "Right", "Confidence", f"Wrong at {_SURE} or more", "Right in parts", "Uncorrected")
    section.table(header, rows)


def in_weather(model: Model, truth: NDArray, skies: Sequence[Sky]) -> dict[str, dict[str, float]]:
    """Each kind of capture, over the skies. `gap` is the most that a class loses by being alone."""
    record: dict[str, list[dict[str, float]]] = defaultdict(list)
    common = np.flatnonzero(np.bincount(truth[truth > 0]) >= _FILLING_PIXELS).tolist()
    mixes = {"one class": [[each] for each in common], "two classes": list(pairwise([*common, common[0]]))}
    gaps: dict[tuple[str, int], list[float]] = defaultdict(list)

    def scored(capture: weather.Scored) -> dict[str, float]:
        return _scored(model, [(classify(model, capture.cube), capture.ids)])

    for sky, other in pairwise([*skies, skies[0]]):
        cube = captures.under_sky(sky)
        whole = classify(model, cube)
        for name, chosen in mixes.items():
            for number, classes in enumerate(chosen):
                record[f"Filled with {name}"].append(alone := scored(weather.filled(cube, truth, classes)))
                among = [_scored(model, [(whole, truth * (truth == each))])["accuracy"] for each in classes]
                gaps[name, number].append(np.mean(among) - alone["accuracy"])
        record["Haze that varies"].append(scored(weather.uneven_haze(sky, other, truth)))
        for name, make in weather.CAPTURES.items():
            record[name].append(scored(make(sky, truth)))
        for kind in ("cloud", "desert", "snow", "sea"):
            nothing = np.full(truth.shape, UNKNOWN - 1)  # any class is wrong
            record[f"Only {kind}"].append(scored(weather.Scored(weather.only(sky, kind), nothing)))
    means = {name: _over_folds(scores) for name, scores in record.items()}
    for name in mixes:
        means[f"Filled with {name}"]["gap"] = max(np.mean(v) for (key, _), v in gaps.items() if key == name)
    return means


def weather_captures(cache: Path, recipe: Recipe, skies: Sequence[Sky]) -> dict[str, Any]:
    return in_weather(*_pines_model(cache, recipe), skies)


def _weather_cells(scale: Scale) -> dict:
    skies = scale.choose(TEST_SKIES, TEST_SKIES[:1])
    return {
        seed: Cell(weather_captures, default_recipe(scale, seed, student=False), skies)
        for seed in seeds(scale)
    }


def _write_weather(section: Section, results: Results) -> None:
    records = list(results.values())
    means = {name: _over_folds(record[name] for record in records) for name in records[0]}
    section.text(
        f"""The same models and test pixels, as the mean over those skies and {len(records)} seeds. A filled
        capture has the test pixels of a class that has {_FILLING_PIXELS} or more. Alone, a model's worst
        class is {means["Filled with one class"]["gap"]:.1f} points below what it is in the whole scene, and
        its worst pair {means["Filled with two classes"]["gap"]:.1f}. The models have no class for cloud,
        desert, snow or sea, so there only unknown is not wrong."""
    )
    columns = ("accuracy", "unknown", "wrong", "sure_and_wrong")
    rows = [[name, *(f"{scores[column]:.1f}" for column in columns)] for name, scores in means.items()]
    section.table(("Capture", "Right", "Unknown", "Wrong", f"Wrong at {_SURE} or more"), rows)


def model_of(cache: Path, fold: Fold, recipe: Recipe, *, bare: bool = False) -> Model:
    return Model.load(trained(cache, fold.training_set(recipe.seed, bare=bare), recipe).sparse)


def _over_folds(scores: Iterable[dict[str, float]]) -> dict[str, float]:
    scores = list(scores)
    return {key: float(np.mean([each[key] for each in scores])) for key in scores[0]}


def real_task(cache: Path, task: str, number: int, recipe: Recipe, bare: bool) -> dict[str, float]:
    fold = TASKS[task]()[number]
    model = model_of(cache, fold, recipe, bare=bare)
    return _scored(model, ((classify(model, test.cube), test.ids) for test in fold.tests))


def _svm_accuracy(fold: Fold, standardised: bool) -> float:
    """An RBF SVM on single pixels, tuned by cross-validation, over whole captures where there are several."""

    def pixels(chosen: Sequence[LabelledCapture]) -> tuple[NDArray, NDArray, NDArray]:
        cubes = [each.cube.astype(float) for each in chosen]
        if standardised:
            cubes = [(cube - np.nanmean(cube, (0, 1))) / np.nanstd(cube, (0, 1)) for cube in cubes]
        masks = [(each.ids > 0) & np.isfinite(each.cube).all(axis=-1) for each in chosen]
        spectra = [cube[mask] for cube, mask in zip(cubes, masks, strict=True)]
        owners = np.repeat(np.arange(len(chosen)), list(map(len, spectra)))
        ids = np.concatenate([each.ids[mask] for each, mask in zip(chosen, masks, strict=True)])
        return np.concatenate(spectra), ids, owners

    spectra, ids, owners = pixels(fold.training)
    some = np.random.default_rng(0).permutation(len(ids))[:_SVM_PIXELS]
    grid = _SVM_GRID | {"svc__gamma": [gamma / spectra.shape[1] for gamma in _SVM_GRID["svc__gamma"]]}
    groups = min(len(fold.training), 3)
    splits = (GroupKFold(groups) if groups > 1 else StratifiedKFold(3)).split(
        some, ids[some], owners[some] if groups > 1 else None
    )
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, cv=list(splits), refit=False)
    best = search.fit(spectra[some], ids[some]).best_params_
    return 100 * search.estimator.set_params(**best).fit(spectra, ids).score(*pixels(fold.tests)[:2])


def svm_peers(cache: Path, task: str) -> dict[str, float]:
    kinds = {"plain": False, "standardised": True}
    return _over_folds({k: _svm_accuracy(fold, way) for k, way in kinds.items()} for fold in TASKS[task]())


def _real_cells(scale: Scale) -> dict:
    tasks = scale.choose(list(TASKS), ["Landsat"])
    runs = [(seed, False) for seed in seeds(scale)] + [(0, True)]
    cells = {(task, "svm", 0, False): Cell(svm_peers, task) for task in tasks}
    return cells | {
        (task, seed, number, bare): Cell(
            real_task, task, number, default_recipe(scale, seed, student=False), bare
        )
        for seed, bare in runs
        for task in tasks
        for number in range(len(TASKS[task]()))
    }


def _write_real(section: Section, results: Results) -> None:
    section.text(
        """Real captures train, and others are scored; `rigs/real_tasks.py` defines the tasks.
        The number of classes is in brackets, and unknown counts as wrong. Glaciers, Germany and Trees leave
        out each place or year in turn. The models are told the wavelengths and nothing else. "Bare" is seed 0
        without even those. The peer is an RBF SVM on single pixels, as they are or with each capture's bands
        standardised. Landsat has only 350 test pixels, and its second date is in another season. Oak is
        95% of the test pixels of "Oak and pine", so that task shows little more than that oak stays oak."""
    )

    def over_folds(task: str, seed: int, bare: bool) -> dict[str, float] | None:
        found = [record for key, record in results.items() if (*key[:2], key[3]) == (task, seed, bare)]
        return _over_folds(found) if found else None

    rows, means = [], []
    for task in TASKS:
        ours = [found for seed in range(3) if (found := over_folds(task, seed, False))]
        if ours and (peers := results.get((task, "svm", 0, False))) and (bare := over_folds(task, 0, True)):
            own = [_over_folds(ours)[key] for key in ("accuracy", "confidence", "unknown")]
            means.append((*own, bare["accuracy"], bare["confidence"], peers["plain"], peers["standardised"]))
            each = ", ".join(f"{record['accuracy']:.1f}" for record in ours)
            classes = len({*np.concatenate([c.ids.ravel() for c in TASKS[task]()[0].training])} - {0})
            rows.append([f"{task} ({classes})", each, *(f"{value:.1f}" for value in means[-1])])
    for title, chosen in (("the first five", means[:5]), ("the last five", means[5:]), ("all", means)):
        if chosen:
            rows.append([f"**Mean of {title}**", "", *(f"**{v:.1f}**" for v in np.mean(chosen, axis=0))])
    header = ("Right", "Confidence", "Unknown", "Bare", "Its confidence", "SVM", "SVM, standardised")
    section.table(("Task", "Each seed", *header), rows)


def clouds(cache: Path, recipe: Recipe) -> dict[str, float]:
    """The percentages that are unknown."""
    (slovenia,), (landsat,), dates = TASKS["Slovenia"](), TASKS["Landsat"](), slovenia_dates()
    of_slovenia, of_landsat = (model_of(cache, fold, recipe) for fold in (slovenia, landsat))
    mask = np.load(REFERENCE_DATA / "captures/landsat7_two_dates.npz")["fmask"][1]
    unknown = [classify(of_slovenia, each.cube).labels == UNKNOWN for each in dates]
    later = classify(of_landsat, landsat.tests[0].cube).labels == UNKNOWN
    overcast = dates[0].cube[..., [1, 2, 3, 7, 11, 12]] * landsat.scale
    other = np.load(REFERENCE_DATA / "captures/clouds_landsat5.npz")
    elsewhere = classify(of_landsat, other["cube"]).labels == UNKNOWN
    shares = {
        "Slovenia's model on its overcast date": unknown[0],
        "Slovenia's model on its thinly clouded date": unknown[1],
        "Slovenia's model on its two clear dates": np.array(unknown[3:]),
        "Landsat's model on the matching bands of that overcast date": classify(of_landsat, overcast).labels
        == UNKNOWN,
        "Landsat's model on the labelled cloud of a Landsat 5 scene": elsewhere[other["labels"] == 5],
        "Landsat's model where Fmask, which adds a margin, finds cloud in 2002": later[mask == 4],
        "The same, 3 pixels within that cloud's edge": later[binary_erosion(mask == 4, iterations=3)],
        "Landsat's model where Fmask finds shadow": later[mask == 2],
        "Landsat's model where Fmask finds clear ground": later[mask == 0],
    }
    return {name: 100 * float(each.mean()) for name, each in shares.items()}


def _cloud_cells(scale: Scale) -> dict:
    return {seed: Cell(clouds, default_recipe(scale, seed, student=False)) for seed in seeds(scale)}


def _write_clouds(section: Section, results: Results) -> None:
    section.text(
        f"""Neither model has a class for cloud or has seen any. The mean of {len(results)} seeds. Fmask
        draws a wide margin around each cloud, in which much of the ground is clear."""
    )
    rows = [[name, f"{share:.1f}"] for name, share in _over_folds(results.values()).items()]
    section.table(("Real pixels", "Unknown"), rows)


STUDIES = (
    Study("captures", "Later captures, real", _real_cells, _write_real),
    Study("clouds", "Cloud, real", _cloud_cells, _write_clouds),
    Study("skies", "Other skies and camera faults, modelled", _modelled_cells, _write_modelled),
    Study("weather", "Cloud, sea and one kind of ground, modelled", _weather_cells, _write_weather),
)
