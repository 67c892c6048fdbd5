"""What a user can choose about the spatial model."""

from collections.abc import Sequence
from dataclasses import dataclass

from orbayes.flight.core._native import lib
from orbayes.shared.errors import OrbayesError

FACTORS = ("none", "triplet", "alternative")
MAX_SWEEPS: int = lib.ORB_MAX_SWEEPS

# McGregor (2020), Tables 7.1 and D.1.
_TABLES = {"none": (), "triplet": (0.35, 0.1, 0.05), "alternative": (0.35, 0.1, 0.05, 0.32, 0.08, 0.03)}
_WIDEST_RATIO = 1e4


@dataclass(frozen=True)
class Smoothing:
    """The belief update that lets neighbouring pixels correct each other.

    Parameters
    ----------
    factor
        ``"triplet"``, ``"alternative"`` (2 x 2 blocks) or ``"none"``.
    sweeps
        How often every pixel is updated.
    strength
        The power to which the table is raised.
    table
        The factor's value when two, one and none of the side neighbours agree with a pixel. The
        alternative factor takes six: three with the corner agreeing, then three without.
    error_rate
        If given, only each pixel's top class is trusted, as being wrong this often.
    temperature
        Calibration of the smoothed beliefs; above 1 softens them.
    rare
        Indices of classes whose sure pixels are left as they are, however lonely.
    """

    factor: str = "triplet"
    sweeps: int = 2
    strength: float = 1.0
    table: tuple[float, ...] | None = None
    error_rate: float | None = None
    temperature: float = 1.0
    rare: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if self.factor not in FACTORS:
            raise OrbayesError(f"There is no factor {self.factor!r}. Choose from {', '.join(FACTORS)}.")
        _check_range("sweeps", self.sweeps, 0, MAX_SWEEPS)
        _check_range("strength", self.strength, 0, 16)
        _check_range("temperature", self.temperature, 0.05, 20)
        object.__setattr__(self, "rare", tuple(self.rare))  # JSON gives a list
        for index in self.rare:
            _check_range("rare class", index, 0, lib.ORB_MAX_CLASSES - 1)
        if self.error_rate is not None:
            _check_range("error_rate", self.error_rate, 1e-6, 0.99)
        if self.factor == "none":
            return
        table, expected = factor_table(self), len(_TABLES[self.factor])
        if len(table) != expected or not all(1e-12 <= value <= 1e12 for value in table):
            raise OrbayesError(f"The {self.factor} table is {table}. Give {expected} positive numbers.")
        if (max(table) / min(table)) ** (self.strength / 16) > _WIDEST_RATIO ** (1 / 16):
            raise OrbayesError(
                f"At strength {self.strength} the table's entries differ by more than {_WIDEST_RATIO:,.0f} "
                "times, which single precision cannot carry. Lower the strength or flatten the table."
            )


@dataclass(frozen=True)
class Prior:
    """Weights, one a class in ascending id, that multiply the classifier's probabilities.

    `rows` and `columns` are half-open ranges in the scene; left out, they cover all of it.
    """

    weights: Sequence[float]
    rows: tuple[int, int] | None = None
    columns: tuple[int, int] | None = None


def factor_table(smoothing: Smoothing) -> tuple[float, ...]:
    return _TABLES[smoothing.factor] if smoothing.table is None else tuple(smoothing.table)


def rare_bits(smoothing: Smoothing) -> bytes:
    return sum(1 << index for index in set(smoothing.rare)).to_bytes(32, "little")


def _check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise OrbayesError(f"Smoothing {name} is {value}. Choose a value from {low:g} to {high:g}.")
