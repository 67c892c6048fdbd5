"""What the on-board service is started with."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from orbayes.flight.core.calls import DEFAULT_MEMORY
from orbayes.flight.core.downlink import DEFAULT_SPECTRA
from orbayes.shared.link.endpoint import LARGEST_PRODUCT


class Clock(NamedTuple):
    """`date` may be set, and is for plans and events. `elapsed` never jumps, and is for every wait."""

    date: Callable[[], float] = time.time
    elapsed: Callable[[], float] = time.monotonic


@dataclass(frozen=True)
class Settings:
    """The options of ``orbayes-flight serve``, with sizes in bytes."""

    image: Path
    trust: tuple[Path, ...]
    store: Path
    quota: int = 2**30
    memory: int = DEFAULT_MEMORY
    threads: int = 1
    downlink: int | None = None
    drift: float = 0.1
    spectra: int = DEFAULT_SPECTRA
    correction: bool = True
    job_memory: int = 160 * 2**20  # beyond `memory`
    job_time: float = 1800.0
    cloud_classes: tuple[str, ...] | None = None  # only a plan sets these two
    false_alarm_rate: float = 0.0

    @property
    def largest_product(self) -> int:
        return LARGEST_PRODUCT if self.downlink is None else min(self.downlink, LARGEST_PRODUCT)
