"""One seeded transfer over a lossy radio, with a break between passes."""

import random
from dataclasses import dataclass
from itertools import pairwise

from orbayes.ground.station.signing import sign_model
from orbayes.shared.formats.upload import HEADER_BYTES, Kind, sign_upload
from orbayes.shared.link import events, test_channel
from orbayes.shared.link.frames import RADIO_FRAME_BYTES
from rigs.tiny_satellite import TinySatellite

FILE_BYTES = 64_000
LOSS, BIT_ERROR_RATE = 0.1, 1e-6


@dataclass(frozen=True)
class Transfer:
    intact: bool
    seconds: float
    passes: int
    paced: bool


def padded_upload(model, key, noise):
    """A valid upload of FILE_BYTES, which the satellite accepts only if every byte of it arrives."""
    upload = sign_model(model, key, 1)
    payload = upload[HEADER_BYTES:] + noise.randbytes(FILE_BYTES - len(upload))
    return sign_upload(Kind.MODEL, model.image, key, 1, payload, content_id=bytes.fromhex(model.id))


def is_paced(offered, rate):
    """Whether each frame waited for the last to leave, so that no window of time holds more than the rate."""
    return all(size <= RADIO_FRAME_BYTES for _, size in offered) and all(
        time + size / rate <= later + 1e-9 for (time, size), (later, _) in pairwise(offered)
    )


def transfer(folder, model, link, direction, seed):
    noise = random.Random(seed)
    satellite = TinySatellite(folder, model, link, LOSS, BIT_ERROR_RATE, seed)
    content, name = noise.randbytes(FILE_BYTES), "00000001-noise.orbp"
    if direction == "up":
        satellite.station.upload(padded_upload(model, satellite.key, noise))
    else:
        (folder / "store/products/00000001-noise.0000.orbp").write_bytes(content)
        satellite.inject(test_channel.CutPower())

    def done():
        return not satellite.station.uploads if direction == "up" else satellite.idle.aboard == 0

    rate = link.uplink if direction == "up" else link.downlink
    seconds = satellite.contact(noise.uniform(0.2, 0.8) * FILE_BYTES / rate, until=done)
    seconds += satellite.contact(until=done)
    arrived = (
        satellite.events(events.UploadAccepted)
        if direction == "up"
        else satellite.products == {name: content}
    )
    paced = is_paced(satellite.offered[satellite.up], link.uplink)
    paced &= is_paced(satellite.offered[satellite.down], link.downlink)
    return Transfer(done() and bool(arrived), seconds, len(satellite.passes), paced)
