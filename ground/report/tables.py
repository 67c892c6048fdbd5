"""Scores as the tables that pages and the terminal share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING
from unicodedata import combining, east_asian_width

from orbayes.flight import Model
from orbayes.ground.report.page import Headline, Matrix, Table
from orbayes.ground.scenes.wavelengths import describe_bands
from orbayes.shared.formats.description import LandClass
from orbayes.shared.units import format_size

if TYPE_CHECKING:  # `inspect` prints tables on a flight install, which has neither GDAL nor torch
    from orbayes.ground.evaluation.change import Change
    from orbayes.ground.evaluation.scores import Scores

UNKNOWN_CLASS = LandClass(0, "unknown", "#000000")
SWATH = 1024  # pixels, for the example of streaming memory


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"


def decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def model_facts(model: Model) -> dict[str, str]:
    bands, nodata, smoothing = model.description.bands, model.description.nodata, model.smoothing
    unused = sum(not band.used for band in bands)
    least, full_width = map(format_size, model.memory_needed(SWATH))
    sweeps = "1 sweep" if smoothing.sweeps == 1 else f"{smoothing.sweeps} sweeps"
    smoothed = f"{smoothing.factor}, strength {smoothing.strength:.3g}, {sweeps}"
    return {
        "Size": format_size(len(model.image)),
        "Weights": f"{model.weights:,} in layers {'-'.join(map(str, model.layer_widths))}",
        **({"Density": f"{model.density:.2%} of its teacher's weights"} if model.density else {}),
        "Bands": describe_bands(bands) + (f", {unused} of them unused" if unused else ""),
        "No-data": "none" if nodata is None else f"{nodata:g}",
        "Context": ", ".join(f"{2 * radius + 1} x {2 * radius + 1}" for radius in model.context_radii)
        or "none",
        "Smoothing": "none" if smoothing.factor == "none" else smoothed,
        "Novelty": "yes" if model.has_novelty else "no",
        "Memory": f"at least {least}; {full_width} to stream rows of {SWATH:,} pixels",
    }


def layer_table(model: Model, caption: str = "") -> Table:
    rows = [
        (
            layer.name,
            f"{layer.units:,}",
            f"{layer.weights:,}",
            f"{layer.teacher_weights:,}" if layer.teacher_weights else "-",
            percent(layer.density),
        )
        for layer in model.layers
    ]
    return Table(("Layer", "Live units", "Weights", "The teacher's", "Density"), rows, caption)


def score_headlines(scores: Scores) -> list[Headline]:
    headlines = [
        Headline(percent(scores.accuracy), "Accuracy", f"of {scores.pixels:,} pixels"),
        Headline(percent(scores.mean_recall), "Mean class recall", "classes count alike"),
        Headline(decimal(scores.kappa), "Kappa", "0 is chance, 1 is best"),
        Headline(decimal(scores.macro_f1), "Mean F1", "over classes"),
    ]
    if scores.reliability:
        headlines.append(Headline(decimal(scores.brier), "Brier score", "0 is best, 2 is worst"))
        headlines.append(Headline(percent(scores.ece), "Calibration error", "ECE in 15 bins"))
    return headlines


def class_table(scores: Scores) -> Table:
    rows = [
        (
            entry.land_class,
            str(entry.land_class.id),
            f"{entry.labelled:,}",
            percent(entry.recall),
            percent(entry.precision),
            decimal(entry.f1),
        )
        for entry in scores.per_class
    ]
    return Table(("Class", "Id", "Labelled", "Recall", "Precision", "F1"), rows)


def with_extent(table: Table, title: str, pixels: Sequence[int], hectares: Iterable[float] | None) -> Table:
    """A table of classes, widened by how much of the map each covers.

    `pixels` ends with the unknown ones, which get a row if there are any.
    """
    rows = [*table.rows, *[(UNKNOWN_CLASS, *"-" * (len(table.header) - 1))] * bool(pixels[-1])]
    added = {
        title: [f"{count:,}" for count in pixels],
        "Share": [percent(count / max(sum(pixels), 1)) for count in pixels],
    }
    if hectares is not None:
        added["Hectares"] = [*(f"{area:,.2f}" for area in hectares), "-"]
    widened = [(*row, *cells) for row, *cells in zip(rows, *added.values(), strict=False)]
    return Table((*table.header, *added), widened, table.caption)


def share_table(
    classes: Sequence[LandClass],
    counts: Sequence[int],
    unknown: int,
    no_data: int,
    hectares: dict[int, float] | None = None,
) -> Table:
    """Pixels of each class, and their share of those with data."""
    named = Table(("Class", "Id"), [(entry, str(entry.id)) for entry in classes])
    table = with_extent(named, "Pixels", [*counts, unknown], hectares and hectares.values())
    without = ("no data", "-", f"{no_data:,}", "-", "-")[: len(table.header)]
    return Table(table.header, [*table.rows, without]) if no_data else table


def change_text(change: Change) -> str:
    """How much changed, and from what to what."""
    compared, left_out = change.compared_pixels, change.probability.size - change.compared_pixels
    text = f"{change.changed_pixels:,} of {compared:,} pixels changed"
    text += f" ({percent(change.changed_pixels / compared)})." if compared else "."
    if left_out:
        text += f" Another {left_out:,} are unknown, ignored or without data on one of the dates."
    rows = [
        (
            entry.before,
            entry.after or "(unclear)",
            f"{entry.pixels:,}",
            percent(entry.pixels / compared),
            "-" if entry.hectares is None else f"{entry.hectares:,.2f}",
        )
        for entry in change.transitions
    ]
    return (
        f"{text}\n\n{as_text(Table(('From', 'To', 'Pixels', 'Share', 'Hectares'), rows))}" if rows else text
    )


def confusion_matrix(scores: Scores) -> Matrix:
    columns, counts = scores.classes, scores.confusion.tolist()
    if scores.unknown.any():
        columns += (UNKNOWN_CLASS,)
        counts = [[*row, unknown] for row, unknown in zip(counts, scores.unknown.tolist(), strict=True)]
    return Matrix(scores.classes, columns, counts, "Confusion: labels in rows, the map in columns")


def as_text(part: Table | Matrix | list[Headline]) -> str:
    """A part of a page in plain columns."""
    if isinstance(part, list):
        part = Table(("", "", ""), [(each.label, each.value, each.detail) for each in part])
    if isinstance(part, Matrix):
        header = ["", "Id", *("?" if entry is UNKNOWN_CLASS else str(entry.id) for entry in part.columns)]
        rows: list[Sequence[str | LandClass]] = [
            (entry, str(entry.id), *(str(count or "-") for count in counts))
            for entry, counts in zip(part.rows, part.counts, strict=True)
        ]
        part = Table(header, rows, part.caption)
    cells = [[plain(cell if isinstance(cell, str) else cell.name) for cell in row] for row in part.rows]
    columns = zip(part.header, *cells, strict=True)
    aligned = [_aligned(column, part.is_numeric(number)) for number, column in enumerate(columns)]
    lines = ["  ".join(row).rstrip() for row in zip(*aligned, strict=True)]
    return "\n".join(filter(None, [part.caption, *lines]))


def _aligned(cells: Sequence[str], to_right: bool) -> list[str]:
    widths = [sum(1 + (east_asian_width(c) in "WF") for c in cell if not combining(c)) for cell in cells]
    gaps = [" " * (max(widths) - width) for width in widths]
    return [gap + cell if to_right else cell + gap for cell, gap in zip(cells, gaps, strict=True)]


def plain(text: str) -> str:
    """Control characters spelt out, so that a name cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
