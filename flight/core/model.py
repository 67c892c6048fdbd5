"""A model image that the core has checked."""

import math
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from orbayes.flight.core._native import ffi, lib
from orbayes.flight.core.bands import bands_in
from orbayes.flight.core.calls import Options, check_file, copied, new_arena, plain, selected_isa
from orbayes.flight.core.sensor import Sensor
from orbayes.flight.core.settings import FACTORS, Smoothing, factor_table
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import read_at_most
from orbayes.shared.formats.annotations import decode_legend, decode_notes
from orbayes.shared.formats.description import Description

MODEL_MAGIC = b"ORBM"
MAX_MODEL_BYTES = 64 * 2**20
MAX_LAYERS: int = lib.ORB_MAX_LAYERS
MAX_UNITS: int = lib.ORB_MAX_UNITS
MAX_RADII: int = lib.ORB_MAX_RADII
MAX_RADIUS: int = lib.ORB_MAX_RADIUS


class Model:
    """A flight model. Loading one checks its structure and checksum, and runs its self-test.

    Attributes
    ----------
    image : bytes
        The content of the ``.orb`` file.
    files : tuple of Path
        The file that it was loaded from, if any.
    id : str
        Sixteen hex digits, by which products name the model.
    has_novelty : bool
        Whether it scores how unlike its training data a pixel is.
    corrects : bool
        Whether it mends the camera's faults in a capture.
    smoothing : Smoothing
        The spatial model that it was calibrated with.
    description : Description
        Its bands, classes and no-data value.
    weights : int
        How many are not zero, in all of the model.
    density : float or None
        Those weights over its teacher's, the projection included in both. None if it names no teacher.
    layers : tuple
        Each layer's ``name``, live ``units``, non-zero ``weights``, ``teacher_weights`` and ``density``.
    """

    def __init__(self, image: bytes, name: str = "model") -> None:
        self.image = bytes(image)
        self.name = name
        self.files: tuple[Path, ...] = ()
        self._memory = np.frombuffer(self.image, np.uint8).copy()  # aligned, and what the core reads
        self._c = self._open()
        size = lib.orb_self_test_arena_bytes(self._c)
        self._check(lib.orb_model_self_test(self._c, selected_isa(), ffi.NULL, new_arena(size), size))

        c = self._c
        notes = decode_notes(copied(c.notes), c.bands, name)
        bands = bands_in(c.sensor.bands, c.bands) if c.sensor.bands else notes.bands
        bands = tuple(replace(band, name=note.name) for band, note in zip(bands, notes.bands, strict=True))
        classes = decode_legend(copied(c.legend), c.classes, name)
        self.description = Description(bands, classes, c.nodata if c.has_nodata else None)
        self._sensor = Sensor(self.description, copied(c.sensor.reference), name)
        self.corrects = bool(self._sensor.reference)
        self.id: str = bytes(c.id).hex()
        self.weights: int = c.weight_count
        self.layers, self._thresholds, self._traces = notes.layers, notes.thresholds, notes.traces
        self.density = self.weights / notes.teacher_weights if notes.teacher_weights else None
        widths = (lib.orb_model_layer_width(c, layer) for layer in range(MAX_LAYERS))
        self.layer_widths: tuple[int, ...] = (c.bands, *filter(None, widths))
        self.context_radii: tuple[int, ...] = tuple(c.radii[0 : c.radius_count])
        self.has_novelty: bool = lib.orb_model_has_novelty(c)
        self._unknown_above: float = lib.orb_model_unknown_above(c)
        self.smoothing = _smoothing_from(c.smoothing)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Model":
        """Read an ``.orb`` file."""
        model = cls(read_at_most(Path(path), MAX_MODEL_BYTES, "model image"), str(path))
        model.files = (Path(path).absolute(),)
        return model

    def verify(self) -> None:
        """Raise an `OrbayesError` if a bit has flipped in the copy that the core reads."""
        self._c = self._open()
        self._sensor = Sensor(self.description, copied(self._c.sensor.reference), self.name)

    def novelty_threshold(self, false_alarm_rate: float) -> float:
        """The novelty score that this share of known pixels exceeded in validation. For 0 it is infinite."""
        if false_alarm_rate == 0:
            return math.inf
        if not self._thresholds:
            raise OrbayesError(f"{self.name} has no novelty thresholds. Use a model from `orbayes train`.")
        rates, scores = np.array(self._thresholds).T
        if not rates[0] <= false_alarm_rate <= rates[-1]:
            raise OrbayesError(
                f"{self.name} has no threshold for a false-alarm rate of {false_alarm_rate:g}. "
                f"Choose a fraction from {rates[0]:g} to {rates[-1]:g}."
            )
        return float(np.interp(false_alarm_rate, rates, scores))

    def halo(self, smoothing: Smoothing | None = None) -> int:
        """The margin, in pixels, that makes a piece of a scene classify exactly as it would in the whole."""
        return lib.orb_halo(self._c, self._options(smoothing).c)

    def memory_needed(self, width: int, smoothing: Smoothing | None = None) -> tuple[int, int]:
        """Bytes of arena with which a 16-bit capture on disk classifies: at all, and in one window."""
        options = self._options(smoothing, probabilities=False, novelty=self.has_novelty)
        shape = {"height": 1, "width": width, "bands": self._c.bands, "encoding": {"sample": lib.ORB_U16}}
        return self._arena_range(options, ffi.new("orb_capture *", shape))

    def _arena_range(self, options: Options, capture: Any) -> tuple[int, int]:
        needed = lib.orb_classify_arena_bytes(self._c, options.c, capture)
        to_measure = lib.orb_measure_arena_bytes(self._sensor._c, capture).least
        return max(needed.least, to_measure), max(needed.ample, to_measure)

    def _options(self, smoothing: Smoothing | None, *args: Any, **outputs: Any) -> Options:
        options = Options(self._c.classes, smoothing or self.smoothing, *args, **outputs)
        if options.c.novelty and not self.has_novelty:
            raise OrbayesError(f"{self.name} gives no novelty score. Use a model from `orbayes train`.")
        return options

    def _open(self) -> Any:
        c = ffi.new("orb_model *")
        self._check(lib.orb_model_open(c, ffi.from_buffer(self._memory), self._memory.size))
        return c

    def _check(self, status: int) -> None:
        check_file(status, self.image, self.name, "model image", lib.ORB_MODEL_VERSION)


def self_test_hash(image: bytes) -> int:
    """What the portable kernels make of an image's self-test, whatever the image says they should."""
    memory, c, found = np.frombuffer(image, np.uint8).copy(), ffi.new("orb_model *"), ffi.new("uint32_t *")
    status = lib.orb_model_open(c, ffi.from_buffer(memory), memory.size)
    check_file(status, image, "just packed", "model image", lib.ORB_MODEL_VERSION)
    size = lib.orb_self_test_arena_bytes(c)
    lib.orb_model_self_test(c, lib.ORB_ISA_SCALAR, found, new_arena(size), size)
    return found[0]


def _smoothing_from(c: Any) -> Smoothing:
    factor = FACTORS[c.factor]
    usual = factor_table(Smoothing(factor))
    table = tuple(map(plain, c.table[0 : len(usual)]))
    return Smoothing(
        factor,
        c.sweeps,
        plain(c.strength),
        None if table == usual else table,
        plain(c.error_rate) or None,
        plain(c.temperature),
        tuple(np.flatnonzero(np.unpackbits(np.array(list(c.rare), np.uint8), bitorder="little")).tolist()),
    )
