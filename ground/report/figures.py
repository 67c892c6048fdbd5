"""The pictures on a page: scenes, maps and layers pixel for pixel, and charts in one style."""

import io
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from numpy.typing import NDArray

from orbayes.flight import UNKNOWN
from orbayes.ground.evaluation.scores import Scores
from orbayes.ground.report.page import Picture, data_uri, picture
from orbayes.shared.formats.description import Band, LandClass

SERIES_COLOURS = ("#1f6feb", "#ea580c", "#0d9488", "#7c3aed", "#5a6577")
_SOFT, _LINE = "#5a6577", "#dfe3ea"
_LONGEST_SIDE = 800  # pixels; larger rasters are thinned
_NATURAL_COLOUR = (650, 555, 475)  # nanometres
_PERCENT = FuncFormatter(lambda value, _: f"{100 * value:.4g}%")


def new_figure(width: float = 5.6, height: float = 3.9) -> tuple[Figure, Axes]:
    """Empty axes in the pages' style. Sizes are in inches."""
    figure = Figure((width, height), layout="constrained")
    axes = figure.add_subplot()
    style_axes(axes)
    return figure, axes


def style_axes(axes: Axes) -> None:
    axes.set_prop_cycle(color=SERIES_COLOURS)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_LINE)
    axes.tick_params(which="both", color=_LINE, labelcolor=_SOFT, labelsize=9)
    axes.grid(color=_LINE, linewidth=0.6)
    axes.set_axisbelow(True)


def scene_picture(
    cube: NDArray, title: str, bands: Sequence[Band] | None = None, caption: str = ""
) -> Picture:
    """Three bands of a (rows, columns, bands) cube, in natural colour where the wavelengths allow."""
    bands = bands or [Band()] * cube.shape[2]
    chosen = _composite_bands(bands)
    shown = _thinned(cube)[..., chosen].astype(np.float32)
    valid = np.isfinite(shown).all(axis=-1)
    colours = np.zeros((*valid.shape, 4))
    if valid.any():
        low, high = np.percentile(shown[valid], (2, 98), axis=0)
        colours[valid, :3] = np.clip((shown[valid] - low) / np.where(high > low, high - low, 1), 0, 1)
        colours[valid, 3] = 1
    names = [f"{bands[i].wavelength:.0f} nm" if bands[i].wavelength else f"band {i + 1}" for i in chosen]
    return Picture(title, _png(colours), caption or f"RGB: {', '.join(names)}.")


def map_picture(indices: NDArray, classes: Sequence[LandClass], title: str, caption: str = "") -> Picture:
    """A map of class indices. Unknown pixels are black; anything else without a class is clear."""
    shown = _thinned(indices)
    colours = np.zeros((*shown.shape, 4))
    known = (shown >= 0) & (shown < len(classes))
    colours[known] = to_rgba_array([entry.colour for entry in classes])[shown[known]]
    colours[shown == UNKNOWN] = (0, 0, 0, 1)
    return Picture(title, _png(colours), caption)


def layer_picture(values: NDArray, title: str, high: float = 1, caption: str = "") -> Picture:
    """One number a pixel, from dark at 0 to bright, with its colour bar. NaN is clear."""
    ramp = colormaps["magma"]
    colours = ramp(_thinned(values) / (high or 1))
    stops = [to_hex(ramp(position)) for position in np.linspace(0, 1, 9)]
    return Picture(title, _png(colours), caption, scale=(stops, "0", f"{high:.3g}"))


def reliability_picture(scores: Mapping[str, Scores]) -> Picture:
    """How often pixels are right against how sure the model was, for each named set of scores."""
    figure, axes = new_figure()
    axes.plot([0, 1], [0, 1], color=_SOFT, linewidth=1, linestyle="--")
    for name, scored in scores.items():
        if (bins := scored.reliability) is None:
            continue
        filled = bins.counts > 0
        confidence, accuracy = bins.confidence[filled], bins.accuracy[filled]
        share = bins.counts[filled] / scored.pixels
        (line,) = axes.plot(confidence, accuracy, linewidth=1.2, label=f"{name}: ECE {scored.ece:.1%}")
        axes.scatter(confidence, accuracy, 8 + 300 * share, line.get_color(), alpha=0.7, lw=0, clip_on=False)
    axes.set(xlim=(0, 1.03), ylim=(0, 1.05), xlabel="Confidence", ylabel="Accuracy")
    axes.xaxis.set_major_formatter(_PERCENT)
    axes.yaxis.set_major_formatter(_PERCENT)
    _add_legend(axes, "upper left")
    caption = "A calibrated model follows the diagonal. A dot's area shows its share of the pixels."
    return picture(figure, "Reliability", caption)


def density_picture(
    curve: Sequence[tuple[float, float]], models: Mapping[str, tuple[float, float]], caption: str = ""
) -> Picture:
    """Accuracy against density: a line through `curve`, and a mark for each named model."""
    figure, axes = new_figure()
    if curve:
        axes.plot(*zip(*sorted(curve), strict=True), marker=".", color=_SOFT, label="pruned to each density")
    for (name, point), marker in zip(models.items(), "oDs^v" * len(models), strict=False):
        axes.plot(*point, marker=marker, markersize=8, linestyle="", label=name)
    axes.set(xscale="log", xlabel="Density", ylabel="Accuracy")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(_PERCENT)
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(_PERCENT)
    _add_legend(axes, "lower right")
    return picture(figure, "Accuracy against density", caption)


def _add_legend(axes: Axes, place: Literal["upper left", "lower right"]) -> None:
    if axes.get_legend_handles_labels()[0]:
        for text in axes.legend(loc=place, frameon=False, fontsize=9).get_texts():
            text.set_parse_math(False)


def _composite_bands(bands: Sequence[Band]) -> list[int]:
    used = [index for index, band in enumerate(bands) if band.used]
    wavelengths = np.array([bands[index].wavelength or np.nan for index in used])
    gaps = np.abs(wavelengths[:, None] - _NATURAL_COLOUR)
    if gaps.min(axis=0).max() < 50:
        return [used[nearest] for nearest in gaps.argmin(axis=0)]
    return [used[round(share * (len(used) - 1))] for share in (0.75, 0.4, 0.1)]


def _thinned(raster: NDArray) -> NDArray:
    step = -(-max(raster.shape[:2]) // _LONGEST_SIDE)
    return raster[::step, ::step]


def _png(colours: NDArray) -> str:
    image = io.BytesIO()
    imsave(image, np.rint(255 * colours).astype(np.uint8), format="png", metadata={"Software": "Orbayes"})
    return data_uri("image/png", image.getvalue())
