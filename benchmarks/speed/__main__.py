"""Every figure is the best of several runs, from uint16 to labels, in one thread's CPU time unless stated."""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import math
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
from maxflow.fastmin import aexpansion_grid
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from benchmarks.core.workloads import WORKLOADS
from benchmarks.speed.peers import Runner, live_layers, onnx_runtime_variants, scipy_csr, thesis_layers
from orbayes.flight import Classification, Model, Smoothing, classify, measure, smooth
from orbayes.ground.training.posterior import SparsePosterior
from rigs.subjects import BANDS, COLUMNS, ROOT, ROWS, indian_pines, tiled, trained_run

Work = Callable[[], object]
ROUNDS, TURN_SECONDS = 12, 0.1
# Each peer runs at whichever of these suits it best.
BATCHES = (256, 1024, 8192)
PGMAX_SIDE = 64
UNSMOOTHED = Smoothing("none")
HERE = Path(__file__).parent


def microseconds(
    contenders: dict[str, list[Work]], pixels: int, clock: Callable[[], float] = time.process_time
) -> dict[str, float]:
    """A pixel, for each contender's best way in its best run.

    They take turns, so that a spell in which the machine is slow does not fall on one of them alone.
    """
    best = dict.fromkeys(contenders, math.inf)
    for _ in range(ROUNDS):
        for name, ways in contenders.items():
            for work in ways:
                first = timeit.timeit(work, timer=clock, number=1)
                rest = timeit.repeat(work, timer=clock, number=1, repeat=int(TURN_SECONDS / first))
                best[name] = min(best[name], first, *rest)
    return {name: seconds / pixels * 1e6 for name, seconds in best.items()}


def in_batches(run: Runner, pixels: NDArray[np.uint16], batch: int) -> NDArray:
    return np.concatenate([run(pixels[start : start + batch]) for start in range(0, len(pixels), batch)])


def batchings(run: Runner, pixels: NDArray[np.uint16]) -> list[Work]:
    return [partial(in_batches, run, pixels, batch) for batch in BATCHES]


def graph_cut(costs: NDArray) -> NDArray:
    """Potts alpha-expansion, stopped after two cycles to match two sweeps."""
    return aexpansion_grid(costs, 1 - np.eye(costs.shape[2], dtype=costs.dtype), max_cycles=2)


def majority_filter(labels: NDArray, classes: int) -> NDArray:
    return uniform_filter(np.eye(classes, dtype=np.float32)[labels], (5, 5, 1)).argmax(axis=2)


def peak_rate() -> float:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-O2", "-march=native", HERE / "peak.c", "-o", f"{folder}/peak"], check=True)
        return float(subprocess.check_output([f"{folder}/peak"]))


def pgmax(probabilities: NDArray) -> tuple[float, NDArray]:
    """Microseconds a pixel, and its beliefs."""
    with tempfile.TemporaryDirectory() as folder:
        given, beliefs = f"{folder}/in.npy", f"{folder}/out.npy"
        np.save(given, probabilities)
        command = [ROOT / "build/pgmax/bin/python", HERE / "pgmax_peer.py", given, "2", beliefs]
        return float(subprocess.check_output(command)) * 1e6 / probabilities[..., 0].size, np.load(beliefs)


def as_given(model: Model, cube: NDArray[np.uint16], smoothing: Smoothing) -> partial[Classification]:
    """The peers' work: no check or correction of the capture is timed, and no novelty."""
    unchanged = measure(model, cube, correct=False)
    return partial(classify, model, cube, smoothing=smoothing, correction=unchanged, unknown_above=math.inf)


def with_avx2_alone(work: Work) -> object:
    with patch.dict(os.environ, ORBAYES_ISA="avx2"):
        return work()


def show(times: dict[str, float]) -> None:
    """The first is ours, and the rest are compared with it."""
    (name, ours), *peers = times.items()
    click.echo(f"| **{name}** | {ours:.3f} | 1.0 |")
    for name, theirs in peers:
        click.echo(f"| {name} | {theirs:.3f} | {theirs / ours:.1f} |")


def as_it_flies(run: Path, model: Model) -> None:
    """All that the defaults do, on whole captures. The peers get a part of one, which stays in the cache."""
    cubes = {name: tiled(make(), ROWS, COLUMNS) for name, make in WORKLOADS.items()}
    ours = {
        f"Orbayes as it flies: {name}": [partial(classify, model, _by_line(cubes[name]), novelty=True)]
        for name in sorted(cubes, key=lambda name: name != "All land")
    }
    ours["Orbayes as it flies: All land, with AVX2 alone"] = [
        partial(with_avx2_alone, next(iter(ours.values()))[0])
    ]
    pixels = cubes["All land"].reshape(-1, BANDS)[: 2 * max(BATCHES)]
    layers, centres = live_layers(SparsePosterior.read(run).flight_network())
    peers = {
        f"ONNX Runtime, {network}, {name}": batchings(runner, pixels)
        for network, variants in (
            ("the thesis's dense network", onnx_runtime_variants(thesis_layers(BANDS), pixels)),
            ("our layers alone", onnx_runtime_variants(layers, pixels, centres)),
        )
        for name, runner in variants
    }
    times = microseconds(ours | peers, 1)
    show({name: total / (ROWS * COLUMNS if name in ours else len(pixels)) for name, total in times.items()})


def _by_line(cube: NDArray[np.uint16]) -> NDArray[np.uint16]:
    """The same values, stored as BIL."""
    return np.ascontiguousarray(cube.transpose(0, 2, 1)).transpose(0, 2, 1)


def networks(run: Path, model: Model, cube: NDArray[np.uint16]) -> None:
    pixels, (layers, centres) = (
        cube.reshape(-1, cube.shape[2]),
        live_layers(SparsePosterior.read(run).flight_network()),
    )
    work = as_given(model, cube, UNSMOOTHED)
    result = work()
    ours = f"Orbayes, the 3% network ({result.isa})"
    contenders: dict[str, list[Work]] = {ours: [work]}
    wide = cube.reshape(-1, 5 * cube.shape[1], cube.shape[2])
    contenders[f"Orbayes, the same pixels in rows of {wide.shape[1]}"] = [as_given(model, wide, UNSMOOTHED)]
    contenders["Orbayes, with correction and novelty as well"] = [
        partial(classify, model, cube, smoothing=UNSMOOTHED)
    ]
    narrowest = ours
    if result.isa.startswith("avx512"):
        narrowest = "Orbayes, with AVX2 alone"
        contenders[narrowest] = [partial(with_avx2_alone, work)]
    for name, runner in onnx_runtime_variants(thesis_layers(cube.shape[2]), pixels):
        contenders[f"ONNX Runtime, the thesis's dense network, {name}"] = batchings(runner, pixels)
    variants = [
        (f"ONNX Runtime, the 3% network, {name}", runner)
        for name, runner in onnx_runtime_variants(layers, pixels, centres)
    ]
    for name, runner in [*variants, ("scipy CSR, the 3% network", scipy_csr(layers, centres))]:
        agreement = np.mean(runner(pixels) == result.labels.ravel())
        contenders[f"{name} ({agreement:.2%} of labels agree)"] = batchings(runner, pixels)
    times = microseconds(contenders, len(pixels))
    show(times)
    if narrowest != ours:
        peers = {name: each for name, each in times.items() if name.startswith("ONNX")}
        show({narrowest: times[narrowest], **peers})
    rate = sum(np.count_nonzero(layer.weight) for layer in layers) / times[ours] * 1e6
    click.echo(f"| Multiply-adds: {rate / 1e9:.1f} G/s, {rate / peak_rate():.0%} of the measured peak | | |")


def pipelines(run: Path, model: Model, cube: NDArray[np.uint16]) -> None:
    pixels, smoothing = cube.reshape(-1, cube.shape[2]), replace(model.smoothing, factor="triplet", sweeps=2)
    layers, centres = live_layers(SparsePosterior.read(run).flight_network())
    variants = dict(onnx_runtime_variants(layers, pixels, centres, output="logits"))
    logits = variants["float"](pixels).reshape(*cube.shape[:2], -1)
    costs, labels = (logits.max(axis=2, keepdims=True) - logits).astype(np.float64), logits.argmax(axis=2)
    contenders: dict[str, list[Work]] = {
        "ours": [as_given(model, cube, smoothing)],
        "network": [way for runner in variants.values() for way in batchings(runner, pixels)],
        "cut": [partial(graph_cut, costs)],
        "filter": [partial(majority_filter, labels, logits.shape[2])],
    }
    times = microseconds(contenders, len(pixels))
    show(
        {
            "Orbayes, network and two sweeps": times["ours"],
            "The best ONNX Runtime variant, then graph cut": times["network"] + times["cut"],
            "The best ONNX Runtime variant, then a 5 x 5 majority filter": times["network"] + times["filter"],
        }
    )


def belief_updates(model: Model, cube: NDArray[np.uint16]) -> None:
    probabilities = as_given(model, cube[:PGMAX_SIDE, :PGMAX_SIDE], UNSMOOTHED)(
        probabilities=True
    ).probabilities
    ours = f"Orbayes, `smooth` on {PGMAX_SIDE} x {PGMAX_SIDE} pixels, two sweeps"
    times = microseconds({ours: [partial(smooth, probabilities)]}, PGMAX_SIDE**2)
    theirs, beliefs = pgmax(probabilities)
    agreement = np.mean(beliefs.argmax(axis=2) == smooth(probabilities).argmax(axis=2))
    show({**times, f"PGMax, compiled, two sweeps ({agreement:.1%} of labels agree)": theirs})


def threads(model: Model, cube: NDArray[np.uint16]) -> None:
    work = partial(classify, model, tiled(cube, ROWS, COLUMNS))
    contenders: dict[str, list[Work]] = {
        f"Orbayes, two threads on {ROWS} x {COLUMNS} pixels": [partial(work, threads=2)],
        "One thread": [partial(work, threads=1)],
    }
    show(microseconds(contenders, ROWS * COLUMNS, time.perf_counter))


def main() -> None:
    run, cube = trained_run(200, "never"), indian_pines(200)
    model, cube = Model.load(run / "sparse.orb"), np.ascontiguousarray(cube)
    click.echo(f"Indian Pines, {model.weights:,} weights, layers {model.layer_widths}\n")
    click.echo("| Work | Microseconds a pixel | Times the bold row above |\n|---|---|---|")
    flown = trained_run(BANDS, "always")
    as_it_flies(flown, Model.load(flown / "sparse.orb"))
    networks(run, model, cube)
    pipelines(run, model, cube)
    belief_updates(model, cube)
    threads(model, cube)


if __name__ == "__main__":
    main()
