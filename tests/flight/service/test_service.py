import errno
import os
import random
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from nacl.signing import SigningKey
from spacepackets.ccsds import PacketType

from benchmarks.tiny_satellite import TinySatellite, tiny_cube, tiny_model
from orbayes.flight import UNKNOWN, classify, read_product
from orbayes.flight.service import journal, payload
from orbayes.flight.service.simulation import Simulation
from orbayes.ground.station.signing import sign_model
from orbayes.shared.link import events, messages, umbilical
from orbayes.shared.link.encoding import decode, encode
from orbayes.shared.link.frames import Apid, FrameReader, FrameWriter
from tests.captures import write_envi


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def old():
    return tiny_model(0)


@pytest.fixture(scope="module")
def new():
    return tiny_model(1)


@pytest.fixture
def satellite(tmp_path, old):
    return TinySatellite(tmp_path, old)


def send(satellite, apid, data):
    """Returns the events and status that come back by radio."""
    packets = satellite.tick(FrameWriter(PacketType.TC).frame(apid, data))
    for _ in range(4):
        satellite.now += 1
        packets += satellite.tick()
    return [decode(packet.data) for packet in packets if packet.apid == Apid.TELEMETRY]


def status_of(satellite):
    return send(satellite, Apid.HAIL, encode(messages.Hail()))[-1]


def signed(satellite, command, key=None, ahead=0):
    status = status_of(satellite)
    return messages.sign_command(command, key or satellite.key, status.session, status.commands_taken + ahead)


def restart(satellite):
    satellite.simulation = Simulation(satellite.settings)
    satellite.tick()


def test_a_capture_comes_down_as_the_map_that_the_ground_predicts(satellite, old):
    satellite.capture("field", tiny_cube())
    satellite.contact()
    product = read_product(satellite.products["00000001-field.orbp"])
    assert np.array_equal(product.labels, classify(old, tiny_cube()).labels)
    assert product.model_id == old.id
    assert satellite.station.events == satellite.log
    assert (satellite.idle.aboard, satellite.idle.stored_bytes) == (0, 0)


def test_a_raw_capture_keeps_its_georeferencing(satellite, tmp_path):
    tiny_cube().transpose(0, 2, 1).tofile(tmp_path / "strip 1.bil")
    place = "map info = {UTM, 1, 1, 500000, 4400000, 20, 20, 16, North, WGS-84}"
    (tmp_path / "strip 1.hdr").write_text(
        f"ENVI\nsamples = 16\nlines = 16\nbands = 8\ndata type = 12\n"
        f"interleave = bil\nbyte order = 0\n{place}\n"
    )
    satellite.tick(b"".join(umbilical.capture_frames([tmp_path / "strip 1.bil", tmp_path / "strip 1.hdr"])))
    satellite.contact()
    assert place.encode() in read_product(satellite.products["00000001-strip_1.orbp"]).georeferencing


def test_raw_data_may_have_any_suffix_and_other_files_of_its_stem(satellite):
    inbox = satellite.settings.store / "inbox"
    write_envi(inbox / "odd.cube", tiny_cube())
    write_envi(inbox / "usual.bil", tiny_cube())
    (inbox / "usual.aux").write_text("statistics")
    satellite.contact()
    assert list(satellite.products) == ["00000001-odd.orbp", "00000002-usual.orbp"]


def test_an_uploaded_difference_flies_on_trial_until_it_has_classified(satellite, old, new):
    satellite.station.upload(sign_model(new, satellite.key, 1, base=old))
    satellite.contact()
    assert (satellite.station.status.model, satellite.station.status.on_trial) == (new.id, True)
    satellite.capture("field", tiny_cube())
    satellite.contact()
    assert read_product(satellite.products["00000001-field.orbp"]).model_id == new.id
    assert not satellite.station.status.on_trial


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
    refusals = [logged.event for logged in satellite.station.events if logged.event.kind == "upload-refused"]
    assert all(reason in refusal.reason for reason, refusal in zip(uploads, refusals, strict=True))
    assert satellite.station.status.model == new.id


SET = messages.SetFalseAlarmRate(0.1)
BAD_COMMANDS = {
    "unsigned": lambda satellite: encode(SET),
    "signature is not that of the trusted key": lambda satellite: signed(
        satellite, SET, SigningKey(bytes(32))
    ),
    "signature is not": lambda satellite: signed(satellite, SET)[:-1],
    "out of turn": lambda satellite: signed(satellite, SET, ahead=1),
    "Hail is not a command": lambda satellite: signed(satellite, messages.Hail()),
}


@pytest.mark.parametrize("reason", BAD_COMMANDS)
def test_a_bad_command_is_refused_with_its_reason(satellite, reason):
    refusal, status = send(satellite, Apid.COMMAND, BAD_COMMANDS[reason](satellite))
    assert reason in refusal.event.reason
    assert (status.false_alarm_rate, status.commands_refused) == (0, 1)


@pytest.mark.parametrize("reboot", [False, True])
def test_a_recorded_command_cannot_be_replayed(satellite, reboot):
    recorded = signed(satellite, SET)
    assert send(satellite, Apid.COMMAND, recorded)[-1].false_alarm_rate == 0.1
    send(satellite, Apid.COMMAND, signed(satellite, messages.SetFalseAlarmRate(0.01)))
    if reboot:
        restart(satellite)
    refusal, status = send(satellite, Apid.COMMAND, recorded)
    assert "replayed" in refusal.event.reason
    assert status.false_alarm_rate == 0.01


def test_a_stranger_gets_no_product_and_cannot_fill_the_log(satellite):
    satellite.capture("field", tiny_cube())
    satellite.station = satellite.new_station(SigningKey(bytes(32)))
    for _ in range(10):
        satellite.contact(30)
    assert satellite.station.refused
    assert (satellite.products, satellite.idle.aboard) == ({}, 1)
    assert len(satellite.events(events.CommandRefused)) == 16 < satellite.station.status.commands_refused


def test_a_product_is_deleted_only_for_a_signed_receipt_of_its_own_bytes(satellite):
    satellite.capture("field", tiny_cube())
    satellite.contact(until=lambda: satellite.products)
    [(name, content)] = satellite.products.items()
    satellite.up.arrivals(np.inf)
    restart(satellite)
    right, wrong = (messages.Acknowledge((messages.receipt(name, c),), 0) for c in (content, content[:-1]))
    send(satellite, Apid.COMMAND, signed(satellite, right, SigningKey(bytes(32))))
    send(satellite, Apid.COMMAND, signed(satellite, wrong))
    assert satellite.idle.aboard == 1
    send(satellite, Apid.COMMAND, signed(satellite, right))
    assert satellite.idle.aboard == 0


def test_a_product_that_the_ground_failed_to_store_comes_down_again(satellite):
    class FullDisk(dict):
        def __setitem__(self, name, content):
            raise OSError("No space left")

    satellite.capture("field", tiny_cube())
    satellite.products = FullDisk()
    satellite.station = satellite.new_station()
    with pytest.raises(OSError, match="No space"):
        satellite.contact(60)
    satellite.products = {}
    satellite.station = satellite.new_station()
    satellite.contact()
    assert list(satellite.products) == ["00000001-field.orbp"]


def test_the_satellite_is_silent_outside_a_pass(satellite):
    satellite.capture("field", tiny_cube(size=96))
    satellite.contact(3)
    satellite.run(satellite.now + 5000)
    [window] = satellite.passes
    assert len(satellite.down.transmissions) > 2
    assert all(window.start <= sent.start < sent.end <= window.end for sent in satellite.down.transmissions)


def test_a_kill_at_any_step_on_disk_loses_and_repeats_no_accepted_capture(tmp_path, old, monkeypatch):
    left = [np.inf]

    def failing(real):
        def step(*arguments, **options):
            left[0] -= 1
            if left[0] == -1:
                raise Killed
            return real(*arguments, **options)

        return step

    for name in ("fsync", "rename", "replace"):
        monkeypatch.setattr(os, name, failing(getattr(os, name)))
    for steps in count():
        left[0] = np.inf
        satellite = TinySatellite(tmp_path / str(steps), old)
        np.save(satellite.settings.store / "inbox/first.npy", tiny_cube())
        left[0] = steps
        try:
            satellite.tick()
            satellite.contact(30)
            break
        except Killed:
            restart(satellite)
        satellite.capture("second", tiny_cube(1))
        satellite.contact(120)
        assert sorted(satellite.products) == ["00000001-first.orbp", "00000002-second.orbp"], steps
        assert satellite.idle.aboard == 0
    assert steps > 25


def test_captures_are_refused_at_the_quota_and_taken_again_after_a_pass(tmp_path, old):
    satellite = TinySatellite(tmp_path, old, quota=14_000, downlink=2000)
    for index in range(8):
        satellite.capture(f"c{index}", tiny_cube(index))
        files = [
            path for folder in ("captures", "products") for path in (tmp_path / "store" / folder).rglob("*")
        ]
        assert satellite.idle.stored_bytes == sum(path.stat().st_size for path in files) <= 14_000
    assert "quota" in satellite.events(events.CaptureRefused)[0].reason
    satellite.contact()
    satellite.capture("later", tiny_cube())
    satellite.contact()
    assert len(satellite.products) == len(satellite.events(events.CaptureAccepted)) < 9
    assert list(satellite.products)[-1].endswith("later.orbp")
    assert max(map(len, satellite.products.values())) <= 2000


def test_unreadable_captures_are_refused_with_reasons(satellite):
    satellite.capture("nine", tiny_cube(bands=9))
    satellite.inject(umbilical.CapturePiece("../../text.npy", 0, b"not an array", True))
    bands, text = satellite.events(events.CaptureRefused)
    assert "9 bands, but the model takes 8" in bands.reason
    assert text.name == "text"
    assert not any((satellite.settings.store / "inbox").iterdir())


def test_a_capture_that_cannot_be_classified_is_held_until_the_ground_discards_it(tmp_path, old):
    satellite = TinySatellite(tmp_path, old, downlink=10)
    satellite.capture("field", tiny_cube())
    restart(satellite)
    satellite.contact(30)
    assert (satellite.station.status.held, len(satellite.events(events.CaptureHeld))) == (1, 2)
    satellite.station.command(messages.DiscardHeld())
    satellite.contact()
    assert satellite.idle.aboard == 0


def test_a_downlink_budget_of_nothing_is_not_taken_for_no_budget(tmp_path, old):
    satellite = TinySatellite(tmp_path, old, downlink=0)
    satellite.capture("field", tiny_cube())
    assert "0 bytes is too small" in satellite.events(events.CaptureHeld)[0].reason


def test_a_held_capture_whose_folder_has_gone_can_be_discarded(tmp_path, old):
    satellite = TinySatellite(tmp_path, old, downlink=10)
    satellite.capture("field", tiny_cube())
    shutil.rmtree(tmp_path / "store/captures/00000001-field")
    satellite.station.command(messages.DiscardHeld())
    satellite.contact()
    assert (satellite.idle.aboard, len(satellite.events(events.CaptureDiscarded))) == (0, 1)


def test_a_store_that_turns_read_only_still_sends_products_and_takes_a_model(satellite, new, monkeypatch):
    store, real_open = satellite.settings.store, Path.open
    satellite.capture("ready", tiny_cube())
    (store / "captures/00000002-waiting").mkdir()
    for file in ("captures/00000002-waiting/waiting.npy", "inbox/arriving.npy"):
        np.save(store / file, tiny_cube())

    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    def open_to_read(path, mode="r", *arguments, **options):
        may_open = mode == "rb" or not path.is_relative_to(store)
        return (real_open if may_open else refuse)(path, mode, *arguments, **options)

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir", "mkdir"):
            patch.setattr(os, name, refuse)
        patch.setattr(Path, "open", open_to_read)
        restart(satellite)
        satellite.station.upload(sign_model(new, satellite.key, 1))
        satellite.contact(30)
    assert (satellite.station.status.model, list(satellite.products)) == (new.id, ["00000001-ready.orbp"])
    assert len(satellite.events(events.CaptureRefused)) == 1
    restart(satellite)
    satellite.contact()
    assert [name[9:-5] for name in satellite.products] == ["ready", "waiting", "arriving"]


def test_a_log_that_cannot_be_read_does_not_stop_the_boot(satellite):
    (log := satellite.settings.store / "events").unlink()
    log.mkdir()
    restart(satellite)
    assert len(satellite.events(events.Booted)) == 2


def test_a_capture_that_keeps_crashing_the_service_is_set_aside_until_a_new_model(
    satellite, new, monkeypatch
):
    def crash(*arguments, **options):
        raise Killed

    np.save(satellite.settings.store / "inbox/poison.npy", tiny_cube())
    with monkeypatch.context() as patch:
        patch.setattr(payload, "write_product", crash)
        for _ in range(payload.MOST_ATTEMPTS):
            with pytest.raises(Killed):
                restart(satellite)
        restart(satellite)
    assert "stopped 5 times" in satellite.events(events.CaptureHeld)[0].reason
    satellite.station.upload(sign_model(new, satellite.key, 1))
    satellite.contact()
    assert list(satellite.products) == ["00000001-poison.orbp"]


def test_a_capture_that_crashes_the_service_on_being_opened_is_set_aside_too(satellite, monkeypatch):
    (folder := satellite.settings.store / "captures/00000001-spoilt").mkdir()
    np.save(folder / "spoilt.npy", tiny_cube())
    monkeypatch.setattr(payload.Capture, "open", lambda path: 1 / 0)
    for _ in range(payload.MOST_ATTEMPTS):
        with pytest.raises(ZeroDivisionError):
            restart(satellite)
    restart(satellite)
    assert status_of(satellite).held == 1


def test_a_flip_in_memory_is_repaired_before_the_next_capture(satellite, old):
    satellite.inject(umbilical.FlipBit("memory", 4000))
    satellite.capture("field", tiny_cube())
    satellite.contact()
    assert satellite.events(events.Repaired) == [events.Repaired("the model in memory")]
    assert np.array_equal(
        read_product(*satellite.products.values()).labels, classify(old, tiny_cube()).labels
    )


def test_an_idle_satellite_repairs_its_image_too(satellite):
    sound = satellite.settings.image.read_bytes()
    satellite.inject(umbilical.FlipBit("image", 77))
    assert satellite.settings.image.read_bytes() != sound
    satellite.now += payload.SCRUB_SECONDS
    satellite.tick()
    assert satellite.settings.image.read_bytes() == sound


@pytest.mark.parametrize("writes", range(1, 7))
def test_an_upload_torn_by_a_power_cut_is_sent_again_and_flies(satellite, new, writes):
    satellite.inject(umbilical.CutPower(writes))
    satellite.station.upload(sign_model(new, satellite.key, 1))
    satellite.contact()
    assert len(satellite.events(events.Booted)) == 2
    assert satellite.station.status.model == new.id


def test_the_false_alarm_rate_marks_that_share_unknown_and_outlives_a_reboot(satellite):
    satellite.capture("before", tiny_cube(size=64))
    satellite.station.command(SET)
    satellite.contact(60)
    restart(satellite)
    satellite.capture("after", tiny_cube(size=64))
    satellite.contact()
    before, after = (
        (read_product(content).labels == UNKNOWN).mean() for content in satellite.products.values()
    )
    assert before == 0
    assert after == pytest.approx(0.1, abs=0.02)
    assert not satellite.events(events.CaptureDrifted)


def test_a_model_without_a_novelty_score_refuses_a_false_alarm_rate(tmp_path):
    satellite = TinySatellite(tmp_path, tiny_model(novelty=False))
    satellite.station.command(SET)
    satellite.contact()
    assert "novelty" in satellite.events(events.CommandRefused)[0].reason
    assert satellite.station.status.false_alarm_rate == 0


def test_drifted_captures_are_reported_and_go_down_first_even_after_a_reboot(satellite):
    for name, novel_rows in (("usual", 0), ("half", 8), ("plain", 0), ("cloud", 16)):
        satellite.capture(name, tiny_cube(novel_rows=novel_rows))
    restart(satellite)
    satellite.contact()
    assert [name[9:-5] for name in satellite.products] == ["cloud", "half", "usual", "plain"]
    drifted = {event.name: event.novel_share for event in satellite.events(events.CaptureDrifted)}
    assert drifted == pytest.approx({"half": 0.5, "cloud": 1}, abs=0.03)


def test_a_damaged_log_loses_one_event_and_says_so(satellite):
    satellite.capture("field", tiny_cube())
    log = satellite.settings.store / "events"
    content = bytearray(log.read_bytes())
    content[20] ^= 1
    log.write_bytes(content + content[:30])
    restart(satellite)
    satellite.contact()
    kinds = [
        logged.event.kind for logged in sorted(satellite.station.events, key=lambda logged: logged.number)
    ]
    assert kinds == ["events-lost", "capture-accepted", "product-ready", "booted", "product-deleted"]


def test_a_log_that_is_never_collected_stays_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MOST_EVENTS", 20)
    log = journal.Journal(tmp_path, lambda: 0.0, lambda logged: None)
    for number in range(100):
        log.log(events.ProductDeleted(number, "x"))
    kept = FrameReader().feed((tmp_path / "events").read_bytes())
    assert len(kept) <= 20
    assert events.ProductDeleted(99, "x") in [decode(packet.data).event for packet in kept]


def test_mangled_packets_with_good_checksums_stop_nothing(satellite, new):
    satellite.capture("field", tiny_cube(size=48))
    satellite.station.upload(sign_model(new, satellite.key, 1))
    noise, writer = random.Random(0), FrameWriter(PacketType.TC)
    satellite.contact(until=lambda: not satellite.station.uploads)
    recorded = FrameReader().feed(b"".join(satellite.uplinked))
    for _ in range(1500):
        packet = noise.choice(recorded)
        data = bytearray(packet.data)
        for _ in range(noise.randrange(3)):
            data[noise.randrange(min(len(data), 32))] = noise.randrange(256)
        satellite.tick(writer.frame(packet.apid, bytes(data[: noise.choice([9, 999])])))
        satellite.run(satellite.now + 0.01)
    satellite.contact()
    assert not satellite.station.busy
    assert (satellite.station.status.model, list(satellite.products)) == (new.id, ["00000001-field.orbp"])
