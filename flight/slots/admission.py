"""What a new model must satisfy before it may replace the flying one."""

from orbayes.flight.core.model import Model
from orbayes.flight.core.sensor import Sensor
from orbayes.flight.slots.records import BootRecord
from orbayes.shared.errors import BandMismatchError, OrbayesError
from orbayes.shared.formats.upload import Header

_WIDEST_CAPTURE = 2**16


def check_version(header: Header, record: BootRecord) -> None:
    active = record.slots[record.active]
    if active.bootable and (active.model, active.counter) == (header.content_id, header.counter):
        raise OrbayesError(
            f"The upload is replayed or outdated: the satellite already flies model {active.model.hex()}, "
            f"with counter {active.counter}. There is nothing to send."
        )
    if not header.rollback:
        header.check_above(record.counter)
    elif header.signed_at <= record.signed_at:
        raise OrbayesError(
            "The rollback is replayed or outdated: it was signed no later than the last upload that the "
            "satellite took. Sign it again."
        )


def check_size(size: int, capacity: int) -> None:
    if size > capacity:
        raise OrbayesError(
            f"The model has {size:,} bytes, but a slot takes {capacity:,}. "
            "Train a sparser model, or flash a new image with a larger --slot-size."
        )


def check_sensor(model: Model, flying: Model) -> None:
    """The captures that the flying model was trained on stand for those that the sensor gives."""
    sensor = Sensor(model.description, name="this model")
    try:
        findings = sensor.match(flying.description.bands, "The satellite's sensor").findings
    except BandMismatchError as error:
        cause = " ".join(str(error).splitlines()[:-1])
        raise BandMismatchError(f"{cause} Train on captures of this sensor.") from error
    if findings.verdict == "other units":
        raise OrbayesError(
            "The model was trained on values in other units than the satellite's sensor gives. "
            "Train on captures as the sensor stores them, or with --sensor."
        )


def check_memory(model: Model, memory: int) -> None:
    least, _ = model.memory_needed(_WIDEST_CAPTURE)
    if least > memory:
        raise OrbayesError(
            f"The model needs {least:,} bytes of memory, but the budget is {memory:,}. "
            "Train a smaller model, or raise --memory."
        )
