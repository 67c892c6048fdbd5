"""Writing a model straight into a satellite image."""

import os
import time
from contextlib import nullcontext
from pathlib import Path

from nacl.signing import SigningKey

from orbayes.flight.core.model import Model
from orbayes.flight.slots.admission import check_size
from orbayes.flight.slots.boot import Bootloader, Report
from orbayes.flight.slots.image import SatelliteImage, format_image, image_bytes
from orbayes.flight.slots.records import BLOCK_SIZES, RECORD_BYTES, BootRecord
from orbayes.flight.slots.storage import FileStorage, Storage, is_device, locked_storage
from orbayes.ground.station.signing import sign_model
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import check_writable, whole_file
from orbayes.shared.formats.keys import Keyring
from orbayes.shared.formats.upload import HEADER_BYTES
from orbayes.shared.units import format_size

USUAL_SLOT_BYTES, MAX_SLOT_BYTES = 2**20, 64 * 2**20
DEFAULT_ERASE_BLOCK = 256 * 2**10  # a file may later be copied onto any flash


def flash_model(
    model: Model,
    image: Path,
    key: SigningKey,
    *,
    overwrite: bool = False,
    slot_size: int | None = None,
    erase_block: int | None = None,
    trust: Keyring | None = None,
    report: Report = lambda event: None,
) -> BootRecord:
    """Sign `model` and write it into `image`: a file, a block device or raw flash. Returns its record.

    A new image, or any with `overwrite`, gets the model in its factory slot with counter 0, and slots for
    models of up to `slot_size` bytes: by default 1 MiB or twice this model. No two of its parts share a
    block of `erase_block` bytes: by default the flash's own, or 256 KiB.

    An existing image is updated as by an upload, with the next counter. `trust` holds the keys that the
    satellite is started with: by default only the public half of `key`.
    """
    if not is_device(image):
        check_writable(image, overwrite=True, inputs=model.files)
    exists = is_device(image) or (image.is_file() and image.stat().st_size > 0)
    with locked_storage(image) if exists else nullcontext() as storage:
        if storage and not overwrite:
            bootloader = Bootloader(storage, trust or Keyring((key.verify_key,)), report)
            if slot_size is not None or erase_block is not None:
                raise OrbayesError(
                    f"The slots of {image} cannot be resized. Leave out --slot-size and --erase-block, or "
                    "start afresh with --overwrite."
                )
            return _update(bootloader, model, key)
        copy_bytes = _copy_bytes(model, slot_size)
        block_bytes = _block_bytes(erase_block, storage.erase_bytes if storage else 1)
        if storage and is_device(image):
            return _format(storage, model, key, copy_bytes, block_bytes)
        with whole_file(image, overwrite=True) as draft:
            draft.touch()
            os.truncate(draft, image_bytes(copy_bytes, block_bytes))
            return _format(FileStorage(draft), model, key, copy_bytes, block_bytes)


def _copy_bytes(model: Model, slot_size: int | None) -> int:
    if slot_size is None:
        slot_size = min(max(USUAL_SLOT_BYTES, 2 * len(model.image)), MAX_SLOT_BYTES)
    if slot_size > MAX_SLOT_BYTES:
        raise OrbayesError(
            f"The slot size is {slot_size:,} bytes. Choose {format_size(MAX_SLOT_BYTES)} or less."
        )
    check_size(len(model.image), slot_size)
    return -(-(slot_size + HEADER_BYTES) // RECORD_BYTES) * RECORD_BYTES


def _block_bytes(asked: int | None, erase_bytes: int) -> int:
    if asked is None:
        asked = DEFAULT_ERASE_BLOCK if erase_bytes == 1 else max(erase_bytes, RECORD_BYTES)
    if asked not in BLOCK_SIZES:
        raise OrbayesError(
            f"The erase block has {asked:,} bytes. Choose a power of two from 4KiB to 16MiB, such as 64KiB."
        )
    if asked % erase_bytes:
        raise OrbayesError(
            f"The device erases {erase_bytes:,} bytes at a time, so blocks of {asked:,} are not safe on it. "
            "Leave out --erase-block."
        )
    return asked


def _format(storage: Storage, model: Model, key: SigningKey, copy_bytes: int, block_bytes: int) -> BootRecord:
    if storage.size < (size := image_bytes(copy_bytes, block_bytes)):
        raise OrbayesError(
            f"{storage.name} has {storage.size:,} bytes, but the image needs {size:,}. "
            "Choose a smaller --slot-size or --erase-block."
        )
    signed = sign_model(model, key, 0)[:HEADER_BYTES] + model.image
    format_image(storage, signed, copy_bytes, block_bytes, time.time())
    return SatelliteImage(storage).record


def _update(bootloader: Bootloader, model: Model, key: SigningKey) -> BootRecord:
    image, active = bootloader.image, bootloader.record.active
    afresh = f"\nTo erase {image.storage.name} and start afresh, pass --overwrite."
    try:  # with fewer keys than the satellite has, a good model would be given up for an older one
        if signed := image.read_slot(active):
            bootloader.trust.check_slot(active, signed)
    except OrbayesError as error:
        raise OrbayesError(f"{error} If there are several, give each with --trust.{afresh}") from error
    try:
        bootloader.check()
        bootloader.install(sign_model(model, key, image.record.counter + 1))
    except OrbayesError as error:
        raise OrbayesError(f"{error}{afresh}") from error
    return image.record
