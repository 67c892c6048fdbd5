"""The pictures on a page: scenes, maps and layers pixel for pixel, and charts in one style."""

import io
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from numpy.typing import NDArray
from PIL import Image

from orbayes.flight import NO_DATA
from orbayes.ground.evaluation.scores import Scores
from orbayes.ground.report.page import Picture, data_uri, picture
from orbayes.shared.formats.description import Band, LandClass

SERIES_COLOURS = ("#1f6feb", "#ea580c", "#0d9488", "#7c3aed", "#5a6577")
_SOFT, _LINE = "#5a6577", "#dfe3ea"
_LONGEST_SIDE = 1024  # pixels; larger rasters are thinned
_NATURAL_COLOUR = (650, 555, 475)  # nanometres
_PERCENT = FuncFormatter(lambda value, _: f"{100 * value:.4g}%")


def new_figure(width: float = 5.6, height: float = 3.9) -> tuple[Figure, Axes]:
    """Empty axes in the pages' style, with percentages up the side. Sizes are in inches."""
    figure = Figure((width, height), layout="constrained")
    axes = figure.add_subplot()
    style_axes(axes)
    axes.yaxis.set_major_formatter(_PERCENT)
    return figure, axes


def style_axes(axes: Axes) -> None:
    axes.set_prop_cycle(color=SERIES_COLOURS)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_LINE)
    axes.tick_params(which="both", color=_LINE, labelcolor=_SOFT, labelsize=9)
    axes.grid(color=_LINE, linewidth=0.6)
    axes.set_axisbelow(True)


def scene_picture(cube: NDArray, title: str, bands: Sequence[Band], caption: str = "") -> Picture:
    """Three bands of a (rows, columns, bands) cube, in natural colour where the wavelengths allow."""
    chosen = _composite_bands(bands)
    shown = _thinned(cube)[..., chosen].astype(np.float32)
    valid = np.isfinite(shown).all(axis=-1)
    colours = np.zeros((*valid.shape, 4))
    if valid.any():
        low, high = np.percentile(shown[valid], (2, 98), axis=0)
        colours[valid, :3] = np.clip((shown[valid] - low) / np.where(high > low, high - low, 1), 0, 1)
        colours[valid, 3] = 1
    names = [f"{bands[i].wavelength:.0f} nm" if bands[i].wavelength else f"band {i + 1}" for i in chosen]
    image = Image.fromarray(np.rint(255 * colours).astype(np.uint8))
    return Picture(title, _png(image), caption or f"RGB: {', '.join(names)}.")


def map_image(labels: NDArray, classes: Sequence[LandClass]) -> Image.Image:
    """Unknown pixels are black. Those without data or without a label, which are negative, are clear."""
    shown = _thinned(labels)
    colours = b"".join(bytes.fromhex(entry.colour[1:]) for entry in classes)
    return _paletted(np.where(shown < 0, NO_DATA, shown), colours)


def layer_image(values: NDArray) -> Image.Image:
    """One number a pixel, from dark at 0 to bright at 1. NaN is clear."""
    return _paletted(np.nan_to_num(_thinned(values).clip(0, 1) * 254, nan=NO_DATA), _ramp().tobytes())


def map_picture(labels: NDArray, classes: Sequence[LandClass], title: str, caption: str = "") -> Picture:
    return Picture(title, _png(map_image(labels, classes)), caption)


def layer_picture(values: NDArray, title: str, high: float = 1, caption: str = "") -> Picture:
    """With its colour bar, which ends at `high`."""
    stops = [f"#{colour.tobytes().hex()}" for colour in _ramp()[::23]]
    return Picture(title, _png(layer_image(values / high)), caption, scale=(stops, "0", f"{high:.3g}"))


def reliability_picture(scores: Mapping[str, Scores]) -> Picture:
    """How often pixels are right against how sure the model was, for each named set of scores."""
    figure, axes = new_figure()
    axes.plot([0, 1], [0, 1], color=_SOFT, linewidth=1, linestyle="--", label="calibrated")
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
    axes.legend(loc="upper left", frameon=False, fontsize=9)
    caption = "A dot's area shows its share of the pixels."
    return picture(figure, "Reliability", caption)


def density_picture(
    curve: Sequence[tuple[float, float]], models: Mapping[str, tuple[float, float]]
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
    axes.legend(loc="lower right", frameon=False, fontsize=9)
    return picture(figure, "Accuracy against density", "Accuracy on the validation pixels.")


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


@cache
def _ramp() -> NDArray[np.uint8]:
    return colormaps["magma"](np.linspace(0, 1, 255), bytes=True)[:, :3]


def _paletted(indices: NDArray, colours: bytes) -> Image.Image:
    """An index past the colours is black, and NO_DATA is clear."""
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(colours.ljust(3 * 256, b"\0"))
    image.info["transparency"] = NO_DATA
    return image


def _png(image: Image.Image) -> str:
    content = io.BytesIO()
    image.save(content, "png")
    return data_uri("image/png", content.getvalue())
