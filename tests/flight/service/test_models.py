import numpy as np
import pytest
from nacl.signing import SigningKey

from orbayes.flight import classify, read_product
from orbayes.flight.service import payload
from orbayes.ground.station.signing import sign_model
from orbayes.shared.link import events, test_channel
from rigs.tiny_satellite import tiny_cube


def test_an_uploaded_difference_flies_on_trial_until_it_has_classified(satellite, old, new):
    satellite.station.upload(sign_model(new, satellite.key, 1, base=old))
    satellite.contact()
    assert (satellite.station.status.model, satellite.station.status.on_trial) == (new.id, True)
    satellite.capture("field", tiny_cube())
    satellite.contact()
    assert read_product(satellite.products["00000001-field.orbp"]).model_id == new.id
    assert not satellite.station.status.on_trial


def test_a_capture_that_no_model_can_classify_does_not_fail_a_trial(satellite, new):
    satellite.station.upload(sign_model(new, satellite.key, 1))
    satellite.contact()
    satellite.capture("seven", tiny_cube(bands=7))
    satellite.contact()
    status = satellite.station.status
    assert (status.model, status.on_trial, status.held) == (new.id, True, 1)


def test_refused_uploads_come_back_with_reasons_and_the_model_stays(satellite, old, new):
    good = sign_model(new, satellite.key, 1)
    uploads = {
        "not signed": new.image,
        "is not signed": b"",
        "trusted key": sign_model(old, SigningKey(bytes(32)), 2),
        "truncated": sign_model(old, satellite.key, 2)[:-1],
        "outdated": sign_model(old, satellite.key, 0),
        "replayed": good,
        "a slot takes": bytes(200_000),
    }
    for upload in (good, *uploads.values()):
        satellite.station.upload(upload)
    satellite.contact()
    refusals = [logged.event for logged in satellite.heard if logged.event.kind == "upload-refused"]
    assert all(reason in refusal.reason for reason, refusal in zip(uploads, refusals, strict=True))
    assert satellite.station.status.model == new.id


@pytest.mark.parametrize("writes", range(1, 7))
def test_an_upload_torn_by_a_power_cut_is_sent_again_and_flies(satellite, new, writes):
    satellite.inject(test_channel.CutPower(writes))
    satellite.station.upload(sign_model(new, satellite.key, 1))
    satellite.contact()
    assert len(satellite.events(events.Booted)) == 2
    assert satellite.station.status.model == new.id


def test_a_flip_in_memory_is_repaired_before_the_next_capture(satellite, old):
    satellite.inject(test_channel.FlipBit("memory", 4000))
    satellite.capture("field", tiny_cube())
    satellite.contact()
    assert satellite.events(events.Repaired) == [events.Repaired("the model in memory")]
    assert np.array_equal(
        read_product(*satellite.products.values()).labels, classify(old, tiny_cube()).labels
    )


def test_an_idle_satellite_repairs_its_image_too(satellite):
    sound = satellite.settings.image.read_bytes()
    satellite.inject(test_channel.FlipBit("image", 77))
    assert satellite.settings.image.read_bytes() != sound
    satellite.now += payload.SCRUB_SECONDS
    satellite.tick()
    assert satellite.settings.image.read_bytes() == sound
