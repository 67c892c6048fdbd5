"""What every call into the core needs: statuses as errors, arenas, storage and the kernel set."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from orbayes.flight.core._native import ffi, lib
from orbayes.flight.core.settings import FACTORS, Prior, Smoothing, factor_table, rare_bits
from orbayes.shared.errors import BudgetError, FileFormatError, NewerFormatError, OrbayesError

DEFAULT_MEMORY = 4 * 2**20
NO_DATA: int = lib.ORB_NO_DATA
UNKNOWN: int = lib.ORB_UNKNOWN


def check(status: int, doing: str) -> None:
    if status != lib.ORB_OK:
        raise OrbayesError(f"Cannot {doing}: {_text(status)}.")


def check_file(status: int, content: bytes, name: str, kind: str, newest_version: int) -> None:
    """Explain why the core refused a model image or a product."""
    if status == lib.ORB_NEWER_VERSION:
        raise NewerFormatError(name, kind, int.from_bytes(content[4:8], "little"), newest_version)
    if status == lib.ORB_WRONG_MAGIC:
        raise FileFormatError(f"{name} is not a {kind}. See what it is with `orbayes inspect`.")
    if status != lib.ORB_OK:
        raise FileFormatError(f"The {kind} {name} is damaged: {_text(status)}. Get a fresh copy.")


def check_memory(memory: int, least: int, work: str) -> None:
    if memory < least:
        raise BudgetError(
            f"A memory budget of {memory:,} bytes is too small to {work}.\n"
            f"The smallest that works is {least} bytes: pass --memory {-(-least // 1024)}KiB or more."
        )


def selected_isa() -> int:
    """The kernel set that ORBAYES_ISA forces, or else the best."""
    wanted = os.environ.get("ORBAYES_ISA", "").strip().lower()
    sets = range(lib.ORB_ISA_SCALAR, lib.ORB_ISA_NEON + 1)
    available = {isa_name(isa): isa for isa in sets if lib.orb_isa_name(isa)}
    if wanted and wanted not in available:
        raise OrbayesError(
            f"ORBAYES_ISA is {wanted!r}, but the kernel sets here are {', '.join(available)}. "
            "Choose one of those, or unset it."
        )
    return available.get(wanted, lib.ORB_ISA_BEST)


def isa_name(isa: int) -> str:
    return ffi.string(lib.orb_isa_name(isa)).decode()


def new_arena(size: int) -> Any:
    """Left untouched until the core uses it, so that spare budget costs no resident memory."""
    return ffi.from_buffer(np.empty(size, np.uint8))


def copied(view: Any) -> bytes:
    """The content of an `orb_bytes`."""
    return bytes(ffi.buffer(view.data, view.size)) if view.size else b""


def text_of(view: Any) -> str | None:
    """The content of an `orb_bytes` as UTF-8, or else as Latin-1, in which older tools write headers."""
    try:
        return copied(view).decode() or None
    except UnicodeDecodeError:
        return copied(view).decode("latin-1")


def plain(value: float) -> float:
    """The shortest decimal that is the same single-precision number."""
    return float(str(np.float32(value)))


def memory_storage(array: NDArray[Any]) -> dict[str, Any]:
    """An `orb_storage` over an array whose strides are not negative. The caller keeps the array alive."""
    extent = array.itemsize + sum(
        (n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)
    )
    return {"memory": ffi.cast("uint8_t *", array.__array_interface__["data"][0]), "size": extent}


@contextmanager
def file_storage(file: IO[bytes], name: object, size: int = 2**63 - 1) -> Iterator[Any]:
    """An `orb_storage` in a file, whose failure, if it has one, is raised in place of the core's status."""
    c = ffi.new("orb_file *", {"descriptor": file.fileno()})
    try:
        yield ffi.new("orb_storage *", lib.orb_file_storage(c, size))
    finally:
        if c.error:
            raise OSError(c.error, os.strerror(c.error), str(name))


class Options:
    """An `orb_options`, and the arrays that it points to."""

    def __init__(
        self,
        classes: int,
        smoothing: Smoothing,
        priors: Sequence[Prior] = (),
        *,
        probabilities: bool = False,
        novelty: bool = False,
        unknown_above: float | None = None,
    ) -> None:
        self._weights = [ffi.new("float[]", _prior_weights(prior, classes)) for prior in priors]
        self._priors = ffi.new(
            "orb_prior[]",
            [(*_span(p.rows), *_span(p.columns), w) for p, w in zip(priors, self._weights, strict=True)],
        )
        self.c = ffi.new("orb_options *")
        self.c.isa = selected_isa()
        self.c.smoothing = {
            "factor": FACTORS.index(smoothing.factor),
            "sweeps": smoothing.sweeps,
            "table": list(factor_table(smoothing)),
            "strength": smoothing.strength,
            "error_rate": smoothing.error_rate or 0,
            "temperature": smoothing.temperature,
            "rare": rare_bits(smoothing),
        }
        self.c.priors, self.c.prior_count = self._priors, len(priors)
        self.c.probabilities = bool(probabilities)
        self.c.doubt = unknown_above != math.inf
        self.c.mark_unknown = self.c.doubt and unknown_above is not None
        self.c.novelty = bool(novelty) or self.c.mark_unknown
        self.c.novel_above = unknown_above if self.c.mark_unknown else 0

    def correct_by(self, correction: Any) -> None:
        """Point to a `Correction`, and keep it alive."""
        self._correction, self.c.correction = correction, correction._c


def _prior_weights(prior: Prior, classes: int) -> list[float]:
    weights = np.asarray(prior.weights, np.float64)
    if weights.shape != (classes,) or not (np.isfinite(weights).all() and weights.min() >= 0 < weights.max()):
        raise OrbayesError(
            f"A prior has the weights {weights.tolist()}. Give {classes}, one for each class, "
            "none negative and not all zero."
        )
    return np.where(weights > 0, np.maximum(weights / weights.max(), 2e-9), 0).tolist()


def _span(span: tuple[int, int] | None) -> tuple[int, int]:
    first, end = span or (0, 2**32 - 1)
    if not 0 <= first <= end < 2**32:
        raise OrbayesError(
            f"A prior covers {first} to {end}. Give a range that starts at 0 or more and rises."
        )
    return first, end


def _text(status: int) -> str:
    return ffi.string(lib.orb_status_text(status)).decode()
