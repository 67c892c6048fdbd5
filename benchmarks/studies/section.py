"""One section of the studies' page: Markdown, and the figures that it shows."""

import io
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

FIGURES = "figures/studies"


@dataclass
class Section:
    blocks: list[str] = field(default_factory=list)
    figures: dict[str, bytes] = field(default_factory=dict)  # path below the page: PNG

    def text(self, paragraph: str) -> None:
        self.blocks.append(textwrap.fill(" ".join(paragraph.split()), 110, break_on_hyphens=False))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
        self.blocks.append("\n".join(f"| {' | '.join(line)} |" for line in lines))

    def figure(self, name: str, figure: Figure, description: str) -> None:
        drawn, small = io.BytesIO(), io.BytesIO()
        figure.savefig(drawn, dpi=100)
        palette = Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        palette.save(small, "PNG", optimize=True)
        self.figures[f"{FIGURES}/{name}.png"] = small.getvalue()
        self.blocks.append(f"![{description}]({FIGURES}/{name}.png)")


def panels(rows: int, columns: int, height: float = 3.4, **sharing: bool | str) -> tuple[Figure, list[Axes]]:
    """A figure as wide as the page, with its axes in reading order. `height` is a row's, in inches."""
    figure = Figure((9.6, rows * height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for each in axes:
        each.set_prop_cycle(color=colormaps["tab10"].colors)
        each.spines[["top", "right"]].set_visible(False)
        each.tick_params(labelsize=9)
        each.title.set_size(10)
    return figure, axes


def legend_below(figure: Figure, axes: Axes, columns: int = 3) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=columns, frameon=False)


def mean_and_spread(values: Sequence[float]) -> str:
    """The mean and the standard deviation over folds."""
    return f"{np.mean(values):.1f}" + (f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else "")


def beside(ours: float | str, published: float | None, digits: int = 1) -> str:
    """Our figure, with the published one after it in brackets."""
    shown = ours if isinstance(ours, str) else f"{ours:.{digits}f}"
    return shown if published is None else f"{shown} ({published:.{digits}f})"
