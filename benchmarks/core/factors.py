"""The two factors side by side, and how they converge: ``python -m benchmarks.core.factors``."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from orbayes.flight import Model, Smoothing, classify
from orbayes.ground import load_indian_pines
from rigs.subjects import ROOT, trained_run

SWEEPS = (0, 1, 2, 3, 4, 6, 8, 12, 16)
FACTORS = ("triplet", "alternative")


def main() -> None:
    scene, model = load_indian_pines(), Model.load(trained_run(200, "never") / "sparse.orb")
    split = scene.split()
    truth, tested = (split.training + split.test).astype(int) - 1, split.test > 0

    def labels(factor: str, sweeps: int) -> np.ndarray:
        return classify(model, scene.cube, smoothing=Smoothing(factor, sweeps)).labels

    def accuracy(found: np.ndarray) -> float:
        return 100 * np.mean(found[tested] == truth[tested])

    figure = Figure(figsize=(10, 5.6), layout="constrained")
    top, bottom = figure.subfigures(2)
    maps = {"Truth": truth, "Network alone": labels("none", 0)}
    maps |= {f"{factor.title()}, 2 sweeps": labels(factor, 2) for factor in FACTORS}
    colours = ListedColormap([each.colour for each in split.classes])
    for axes, (title, found) in zip(top.subplots(1, 4), maps.items(), strict=True):
        axes.imshow(found, cmap=colours, vmin=-0.5, vmax=colours.N - 0.5, interpolation="nearest")
        axes.set_title(title if found is truth else f"{title}: {accuracy(found):.1f}%", size=10)
        axes.set_axis_off()

    scores, changes = bottom.subplots(1, 2)
    for factor in FACTORS:
        found = [labels(factor, sweeps) for sweeps in SWEEPS]
        changed = [np.sum(each != labels(factor, n + 1)) for n, each in zip(SWEEPS, found, strict=True)]
        scores.plot(SWEEPS, list(map(accuracy, found)), marker="o", label=factor)
        changes.plot(SWEEPS, changed, marker="o")
        print(factor, dict(zip(SWEEPS, (round(float(accuracy(each)), 1) for each in found), strict=True)))
    scores.set(xlabel="Sweeps", ylabel="Test accuracy, %")
    scores.legend(frameon=False)
    changes.set(xlabel="Sweeps", ylabel="Labels changed by the next", yscale="symlog", ylim=(0, 3000))
    figure.savefig(ROOT / "docs" / "images" / "factors.png", dpi=100)


if __name__ == "__main__":
    main()
