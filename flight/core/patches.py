"""Small things in a product: patches of a class, and the rare pixels that are sent beside a coarse map."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orbayes.shared.navigation.places import Places

_PATCH_NUMBERS = 9


@dataclass(frozen=True)
class Patch:
    """Pixels of one class that touch, at a side or a corner.

    Attributes
    ----------
    label
        An index into the model's classes.
    row, column, longitude, latitude
        Of the pixel nearest to its centroid. The degrees are None without navigation or `geo points`.
    rows, columns
        Its box: the first, and one past the last.
    confidence
        Its pixels' mean, to a hundredth.
    """

    label: int
    row: int
    column: int
    rows: tuple[int, int]
    columns: tuple[int, int]
    pixels: int
    confidence: float
    longitude: float | None = None
    latitude: float | None = None


def placed_patch(label: int, numbers: Sequence[int], places: Places | None) -> Patch:
    """From the numbers of an `orb_patch`, with its longitude and latitude to a decimetre."""
    row, column, first_row, end_row, first_column, end_column, pixels, percent = numbers
    box = (first_row, end_row), (first_column, end_column)
    degrees = [round(float(each), 6) for each in places.at(row, column)] if places else []
    return Patch(label, row, column, *box, pixels, percent / 100, *degrees)


def decode_patches(content: bytes, places: Places | None) -> Iterator[Patch]:
    """Raises `ValueError` if they are cut short."""
    numbers = list(_varints(content))
    for start in range(0, len(numbers), _PATCH_NUMBERS):
        label, row, column, up, down, left, right, pixels, percent = numbers[start : start + _PATCH_NUMBERS]
        box = row - up, row + down, column - left, column + right
        yield placed_patch(label, (row, column, *box, pixels, percent), places)


def decode_runs(content: bytes) -> Iterator[tuple[int, int, int]]:
    """The label, first pixel and end of each run, in reading order. A label of -1 tells of damage."""
    numbers, label, end = _varints(content), -1, 0
    for number in numbers:
        if number == 0:
            label, end = next(numbers, -1), 0
            continue
        gap, is_long = divmod(number - 1, 2)
        first, end = end + gap, end + gap + (next(numbers, 0) if is_long else 1)
        yield label, first, end


def _varints(content: bytes) -> Iterator[int]:
    value = shift = 0
    for byte in content:
        value, shift = value | (byte & 127) << shift, shift + 7
        if byte < 128:
            yield value
            value = shift = 0
        elif shift > 35:
            raise ValueError
