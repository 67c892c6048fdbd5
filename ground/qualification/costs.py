"""What a model takes of a satellite, and whether the satellite would make the ground's map."""

import math
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from nacl.signing import SigningKey
from pydantic import AliasPath, BaseModel, Field

from orbayes.flight import UNKNOWN, Capture, Model, RowStream, classify, measure, read_product, write_product
from orbayes.flight.core.calls import DEFAULT_MEMORY
from orbayes.ground.qualification.answers import ARENA
from orbayes.ground.qualification.requirements import BudgetLimits
from orbayes.ground.qualification.windows import LabelledWindow
from orbayes.ground.station.flashing import USUAL_SLOT_BYTES
from orbayes.ground.station.signing import sign_model
from orbayes.ground.toml_values import Duration, Fraction, Rate, Size, validated
from orbayes.shared.presets import find_preset
from orbayes.shared.toml_files import read_toml
from orbayes.shared.units import format_size

_SHOWN_PRESET = "uhf-cubesat"
_SMALL_ARENA = 2**20
_TIMINGS = 3
_STRIPES = 0.02


class Satellite(BaseModel):
    """The figures of a preset that bear on a model. The defaults are a scenario's."""

    cores: int = Field(1, ge=1, validation_alias=AliasPath("computer", "cores"))
    cpu_share: Fraction = Field(1.0, gt=0, validation_alias=AliasPath("computer", "cpu_share"))
    arena: Size = Field(DEFAULT_MEMORY, validation_alias=AliasPath("flight", "arena"))
    uplink: Rate = Field(125_000.0, validation_alias=AliasPath("link", "uplink"))
    loss: Annotated[Fraction, Field(lt=1)] = Field(0.0, validation_alias=AliasPath("link", "loss"))
    pass_length: Duration | None = Field(None, validation_alias=AliasPath("passes", "length"))
    pass_interval: Duration | None = Field(None, validation_alias=AliasPath("passes", "every"))


@dataclass(frozen=True)
class Cost:
    """A figure in bytes or seconds. One that is not `required` is shown with its limit, and cannot fail."""

    name: str
    title: str
    unit: str
    used: float
    limit: float | None
    required: bool

    def __str__(self) -> str:
        return " of ".join(self._text(value) for value in (self.used, self.limit) if value is not None)

    def _text(self, value: float) -> str:
        if self.unit == "bytes":
            return format_size(value)
        return f"{value / 60:,.1f} min" if value >= 120 else f"{value:.3g} s"


@dataclass(frozen=True)
class Costs:
    """For a capture of `capture` rows and columns, on the satellite of a preset."""

    preset: str
    capture: tuple[int, int]
    upload_bytes: int
    items: tuple[Cost, ...]


def read_satellite(limits: BudgetLimits, folder: Path) -> Satellite:
    """A preset's file is looked for in `folder`."""
    path = find_preset(limits.preset or _SHOWN_PRESET, folder)
    return validated(Satellite, read_toml(path, "preset"), f"The preset {path} cannot be used")


def measure_costs(
    model: Model,
    old: Model | None,
    window: LabelledWindow,
    shape: tuple[int, int],
    satellite: Satellite,
    limits: BudgetLimits,
) -> Costs:
    """The upload is the difference from `old`, if there is one. Its time leaves out the packets' headers."""
    arena, least = limits.memory or satellite.arena, model.memory_needed(shape[1])[0]
    upload = len(sign_model(model, SigningKey(bytes(32)), 1, base=old))
    first_pass, per_pixel = _cpu_seconds(model, _costliest(model, window), max(arena, 2 * least))
    seconds = (first_pass + per_pixel * math.prod(shape) / satellite.cores) / satellite.cpu_share
    sending = upload / (satellite.uplink * (1 - satellite.loss))

    def cost(name: str, title: str, unit: str, used: float, presets: float | None) -> Cost:
        limit = getattr(limits, name) or presets
        return Cost(name, title, unit, used, limit, bool(limit and (limits.preset or getattr(limits, name))))

    items = (
        cost("memory", "Least memory", "bytes", least, satellite.arena),
        cost("image", "Image size", "bytes", len(model.image), USUAL_SLOT_BYTES),
        cost("upload", "Modelled upload time", "seconds", sending, satellite.pass_length),
        cost("time", "Modelled time a capture", "seconds", seconds, satellite.pass_interval),
    )
    return Costs(limits.preset or _SHOWN_PRESET, shape, upload, items)


def differing_pixels(model: Model, window: LabelledWindow) -> int:
    """Between the ground's stream of rows, and the product that flight makes from a file in little memory."""
    width = window.cube.shape[1]
    correction = measure(model, Capture.from_array(window.cube, bands=window.bands), memory=ARENA)
    stream = RowStream(model, width, np.float32, memory=ARENA, correction=correction)
    ground = np.concatenate([stream.push(window.cube).labels, stream.finish().labels])
    with tempfile.TemporaryDirectory() as folder:
        file, product = Path(folder, "capture.npy"), Path(folder, "capture.orbp")
        np.save(file, window.cube)
        capture, memory = replace(Capture.open(file), bands=window.bands), 2 * model.memory_needed(width)[0]
        write_product(model, capture, product, memory=max(memory, _SMALL_ARENA))
        return int(np.count_nonzero(read_product(product).labels != ground))


def _costliest(model: Model, window: LabelledWindow) -> Capture:
    """The window with stripes, and with known ground in place of the pixels that the core would pass over."""
    known = window.cube[classify(model, window.capture()).labels < UNKNOWN]
    cube = np.resize(known, window.cube.shape) if len(known) else window.cube
    gains = np.random.default_rng(0).normal(1, _STRIPES, cube.shape[1:])
    return window.capture((cube * gains).astype(np.float32))


def _cpu_seconds(model: Model, capture: Capture, arena: int) -> tuple[float, float]:
    """On this computer: for the first pass, and then for a pixel of a capture that is ambiguous."""
    timings = []
    for _ in range(_TIMINGS):
        start = time.thread_time()
        correction = measure(model, capture, memory=arena)
        correction._c.other_odds = 0.5
        measured = time.thread_time()
        classify(model, capture, correction=correction, memory=arena)
        timings.append((measured - start, (time.thread_time() - measured) / math.prod(capture.shape[:2])))
    return min(timings, key=lambda timing: timing[1])
