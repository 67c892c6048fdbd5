"""What is expected of every mission, against what happened."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orbayes.flight import UNKNOWN, Capture, Product, classify, read_product
from orbayes.flight.core.raw import read_raw
from orbayes.ground.report.checks import Check
from orbayes.hil.failure import MemoryExceeded, MissionFailure
from orbayes.hil.mission.record import MissionRecord
from orbayes.hil.results.energy import energy_use, format_energy
from orbayes.hil.results.expectations import Judge
from orbayes.hil.scenario.setup import Energy
from orbayes.hil.scenario.timeline import Scenario
from orbayes.hil.scenario.values import clock_time
from orbayes.hil.target.choice import enforced_limits
from orbayes.shared.link import events
from orbayes.shared.units import format_size


def judge(scenario: Scenario, record: MissionRecord, failure: MissionFailure | None) -> tuple[Check, ...]:
    """`failure` is what ended the mission early, if anything did."""
    return (
        *_health(scenario, record, failure),
        nothing_lost(record),
        maps_are_right(record),
        *([raw_data_is_right(record)] if record.fetched else []),
        *([_energy(scenario.energy, record)] if scenario.energy else []),
        *(Judge(expectation, scenario, record).check() for expectation in scenario.expect),
    )


def nothing_lost(record: MissionRecord) -> Check:
    """What was accepted must be in the satellite's store until it is deleted, and by then on the ground."""
    claim = "No accepted capture is lost"
    skipped = record.skipped().keys()
    accepted = {event.name for event in record.events_of(events.CaptureAccepted)} - skipped
    deletions = record.events_of(events.ProductDeleted)  # on a board, also of an earlier run's products
    deleted = {event.name for event in deletions if record.was_accepted(event.number, event.name)}
    owed = accepted - record.deliveries.keys()
    if early := owed & deleted:
        return Check(claim, False, f"The product of {min(early)} was deleted before the ground had it.")
    down, aboard = len(accepted - owed), record.aboard
    detail = f"{len(accepted)} accepted, {down} on the ground, {aboard} still on board."
    if held := {event.name for event in record.events_of(events.CaptureHeld)} & owed:
        detail += f" {len(held)} could not be classified."
    detail += f" Of {len(skipped)} more, a rule sent nothing." * bool(skipped)
    return Check(claim, aboard >= len(accepted - deleted), detail)


def maps_are_right(record: MissionRecord) -> Check:
    """Each product against the ground's own classification of the same capture with the model it names."""
    claim = "Every downlinked map equals the ground's"

    @cache
    def predicted(model_id: str, file: Path, correction: bool) -> NDArray[np.uint8]:
        return classify(record.models[model_id], Capture.open(file), correction=correction).labels

    compared = 0
    for name, delivery in record.deliveries.items():
        product = read_product(delivery.file)
        if name not in record.captures:  # an earlier run's
            continue
        if product.model_id not in record.models:
            stranger = f"{name} was made by model {product.model_id}, which the scenario does not name."
            return Check(claim, False, f"{stranger} Flash the board with the scenario's model.")
        file = record.captures[name].file
        wrong = min(
            _wrong_pixels(product, predicted(product.model_id, file, one)) for one in record.corrections
        )
        if wrong:
            return Check(claim, False, f"{wrong:,} pixels of {name} differ.")
        compared += 1
    return Check(claim, True, f"{compared} of {len(record.deliveries)} products compared.")


def _wrong_pixels(product: Product, expected: NDArray[np.uint8]) -> int:
    if product.labels is not None and product.map_scale == 1:
        return int(np.sum((product.labels != expected) & (product.labels != UNKNOWN)))
    counts = np.bincount(expected.ravel(), minlength=256)[: len(product.classes)]
    return int(np.maximum(np.subtract(product.counts, counts), 0).sum())


def raw_data_is_right(record: MissionRecord) -> Check:
    claim = "All raw data that came down equals the camera's, within its error"
    ours = [got for got in record.fetched.values() if got.name in record.captures]
    for got in ours:
        raw = read_raw(got.file)
        rows, columns = (
            range(start, start + size) for start, size in zip(raw.origin, raw.shape[:2], strict=True)
        )
        true_rows = Capture.open(record.captures[got.name].file)._rows(rows, columns, list(raw.bands))
        for row, ground, true in zip(rows, raw.rows(), true_rows, strict=True):
            if not np.allclose(ground.astype(float), true.T.astype(float), 0, raw.error, equal_nan=True):
                return Check(claim, False, f"Row {row} of {got.file.name} differs.")
    return Check(claim, True, f"{len(ours)} of {len(record.fetched)} files compared.")


def _health(scenario: Scenario, record: MissionRecord, failure: MissionFailure | None) -> Iterator[Check]:
    ended = f"At {clock_time(record.end)}: {failure}"
    yield Check("The mission runs to its end", not failure, ended if failure else clock_time(record.end))
    if (cap := scenario.computer.memory) and "memory" in enforced_limits(scenario.target):
        exceeded = isinstance(failure, MemoryExceeded)
        peaks = (
            f"{format_size(record.peak_data or 0)} of data, {format_size(record.peak_resident or 0)} resident"
        )
        yield Check(
            f"Memory stays within {format_size(cap)}",
            not exceeded,
            ended if exceeded else f"At most {peaks}.",
        )


def _energy(energy: Energy, record: MissionRecord) -> Check:
    used = energy_use(energy, record)
    claim = f"Modelled energy stays within {format_energy(energy.budget)}"
    parts = ", ".join(f"{part} {format_energy(joules)}" for part, joules in used.parts.items())
    detail = f"It took {format_energy(used.worst)}: {parts}."
    if energy.per:
        claim += f" in each {clock_time(energy.per)[2:]}"
        detail = f"At most {format_energy(used.worst)}, from {clock_time(used.start)}. In all: {parts}."
    return Check(claim, used.worst <= energy.budget, detail)
