import re
import shutil
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count

import numpy as np
import pytest
from nacl.signing import SigningKey

from orbayes.flight import read_product
from orbayes.flight.core.raw import read_raw
from orbayes.flight.service import payload
from orbayes.flight.slots.image import SatelliteImage
from orbayes.flight.slots.storage import FileStorage
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.key_change import KeyChange, sign_key_change
from orbayes.shared.formats.keys import Keyring, key_id
from orbayes.shared.formats.upload import Kind, sign_upload
from orbayes.shared.link import events, messages
from tests.flight.service.driving import Killed, Power, restart, service
from tests.flight.service.planning import (
    CAPTURE_BYTES,
    down,
    fly_plan,
    planned_satellite,
    scene,
    signed_plan,
    take,
    with_room_for,
)
from tests.flight.store.camera import kept

SUMMARIES = '[[rule]]\nsend = "summary"\n'


@pytest.fixture
def satellite(tmp_path):
    return planned_satellite(tmp_path)


def on_board(satellite):
    return sorted(name[:-4] for name in kept(satellite))


def stored(satellite):
    files = (path for path in satellite.settings.store.rglob("*") if path.is_file())
    facts = service(satellite).catalogue.facts
    facts = {name: value for name, value in facts.items() if not re.search("event|early", name)}
    return facts, {
        path: path.read_bytes() for path in files if path.name not in ("catalogue", "memory", "unfinished")
    }


def test_a_fetch_sends_its_window_once_and_a_plan_without_rules_leaves_those_on_board(satellite):
    fly_plan(satellite, SUMMARIES)
    take(satellite, "a")
    fetch = "[[fetch]]\ncapture = 1\n"
    fly_plan(
        satellite, f'{fetch}rows = [2, 9]\ncolumns = [5, 20]\nbands = "1,3-4"\n{fetch}error = 8\npriority = 1'
    )
    restart(satellite)
    take(satellite, "b")
    satellite.contact()
    window, lossy = (read_raw(satellite.products[f"00000001-a.plan2-{n}.ccsds123"]).cube for n in (1, 2))
    assert np.array_equal(window, scene(seed=1)[2:9, 5:, [0, 2, 3]])
    assert 0 < np.abs(lossy.astype(int) - scene(seed=1)).max() <= 8
    assert len(satellite.events(events.FetchReady)) == len(satellite.events(events.FetchDelivered)) == 2
    assert read_product(satellite.products["00000002-b.orbp"]).labels is None
    assert not list(satellite.settings.store.glob("fetched/*"))
    fly_plan(satellite, "rule = []")
    take(satellite, "c")
    satellite.contact()
    assert read_product(satellite.products["00000003-c.orbp"]).labels is not None


def test_a_bad_plan_changes_nothing_and_says_why(satellite):
    take(satellite, "a", "b")
    fly_plan(satellite, "pin = 2")
    harm = "delete = 2\n" + SUMMARIES
    good = signed_plan(satellite, harm, 2)

    def signed(content):
        return sign_upload(Kind.PLAN, content, satellite.key, 2)

    bad = {
        "but the trusted key": signed_plan(satellite, harm, 2, SigningKey.generate()),
        "wrong signature": good[:8] + b"\x09" + good[9:],
        "altered after": good[:-1] + bytes([good[-1] ^ 1]),
        "truncated, to 100": good[:100],
        "truncated, to 200": good[:200],
        "replayed or outdated": signed_plan(satellite, harm, 1),
        "not signed": harm.encode(),
        "malformed: Error": signed(harm.encode()),
        "cut short": signed(zlib.compress(b'{"delete": 2}')[:-2]),
        "too long": signed(zlib.compress(b" " * 10**7)),
        "malformed: maximum recursion": signed(zlib.compress(b"[" * 60_000)),
        "rule[1].send is": signed(zlib.compress(b'{"delete": 2, "rule": [{"send": 1}]}')),
        "format version 3": signed(zlib.compress(b'{"delete": 2, "version": 3}')),
        "Capture 9 is not on board": signed_plan(satellite, harm + "[[fetch]]\ncapture = 9", 2),
        "has no rows [0, 21]": signed_plan(satellite, harm + "[[fetch]]\ncapture = 1\nrows = [0, 21]", 2),
        "the last is 2": signed_plan(satellite, 'delete = "2-3"', 2),
        "acknowledges event 999": signed_plan(satellite, harm + "[receipts]\nlast_event = 999", 2),
    }
    before = stored(satellite)
    for reason, upload in bad.items():
        satellite.station.upload(upload)
        satellite.contact(gap=1)
        assert reason in satellite.events(events.UploadRefused)[-1].reason
        assert (stored(satellite), satellite.station.status.plan_counter) == (before, 1)
    satellite.station.upload(good)
    satellite.contact()
    assert on_board(satellite) == ["a"]


def test_losing_a_copy_of_the_catalogue_loses_neither_the_rules_nor_the_counter(satellite):
    fly_plan(satellite, SUMMARIES)
    (satellite.settings.store / "catalogue").write_bytes(b"\xa5" * 4096)
    restart(satellite)
    assert [rule.send for rule in service(satellite).plans.in_force.rules] == ["summary"]
    with pytest.raises(OrbayesError, match="replayed"):
        service(satellite).plans.take(signed_plan(satellite, SUMMARIES))


def test_a_plan_that_is_replayed_after_the_whole_store_is_lost_deletes_no_new_capture(satellite):
    take(satellite, "old")
    service(satellite).plans.take(recorded := signed_plan(satellite, "delete = 1", 7))
    shutil.rmtree(satellite.settings.store)
    restart(satellite)
    take(satellite, "new")
    satellite.station.upload(recorded)
    satellite.contact()
    assert "Sign with --counter 8" in satellite.events(events.UploadRefused)[0].reason
    assert (on_board(satellite), satellite.station.status.plan_counter) == (["new"], 7)


@pytest.mark.parametrize("lost", ["both records", "the power to write"])
def test_the_store_keeps_the_counter_for_an_image_that_cannot(satellite, monkeypatch, lost):
    if lost == "the power to write":
        monkeypatch.setattr(SatelliteImage, "hazard", "It is read-only")
    fly_plan(satellite, SUMMARIES)
    if lost == "both records":
        block = service(satellite).bootloader.record.block_bytes
        FileStorage(satellite.settings.image).write(block, bytes(2 * block))
    restart(satellite)
    assert service(satellite).plans.counter == 1
    assert len(satellite.events(events.FellBack)) == (lost == "both records")


def test_a_deletion_that_was_refused_as_too_early_stays_refused_until_it_is_signed_again(satellite):
    take(satellite, "a")
    early = signed_plan(satellite, 'delete = "1-2"')
    for name in "bc":
        satellite.station.upload(early)
        satellite.contact()
        take(satellite, name)
        restart(satellite)
    assert (on_board(satellite), len(satellite.events(events.UploadRefused))) == (["a", "b", "c"], 2)
    fly_plan(satellite, 'delete = "1-2"')
    assert on_board(satellite) == ["c"]


def test_a_power_cut_at_any_write_leaves_a_plan_whole_or_undone_and_loses_no_capture_pin_or_fetch(
    satellite, tmp_path, monkeypatch
):
    take(satellite, "a", "b", "c")
    receipt = messages.receipt("00000001", next(satellite.settings.store.glob("products/*-a.*")).read_bytes())
    upload = signed_plan(
        satellite,
        f"""pin = 1\ndelete = 3\nreceipts.hashes = "00000001:{receipt[8:].hex()}"\nsettings.spectra = 3
        rule = [{{ send = "raw", keep = true, alert = true }}]\nfetch = [{{ capture = 2, rows = [0, 5] }}]""",
    )
    store = satellite.settings.store
    shutil.copytree(store, tmp_path / "before")
    image = satellite.settings.image.read_bytes()

    def finish():
        with suppress(OrbayesError):  # it was taken before the cut
            service(satellite).plans.take(upload)
        if "d.npy" not in kept(satellite):
            np.save(store / "inbox/d.npy", scene(seed=4))
        satellite.tick()

    power = Power(monkeypatch)
    for steps in count():
        shutil.rmtree(store)
        shutil.copytree(tmp_path / "before", store)
        satellite.settings.image.write_bytes(image)
        restart(satellite)
        power.left = steps
        with suppress(Killed):
            finish()
        was_cut, power.left = power.left < 0, np.inf
        restart(satellite)
        plans, catalogue = service(satellite).plans, service(satellite).store.catalogue
        done = [plans.counter, plans.in_force.rules, plans.settings.spectra == 3, catalogue.entries[1].keep]
        done += [catalogue.entries[2].fetches, "c" not in on_board(satellite), not catalogue.entries[1].owed]
        assert all(done) or not any(done), (steps, done)
        finish()
        raws = {path.name[9:]: read_raw(path).cube for path in store.glob("fetched/*")}
        assert sorted(raws) == ["b.plan1-1.ccsds123", "d.rule.ccsds123"], steps
        assert np.array_equal(raws["b.plan1-1.ccsds123"], scene(seed=1)[:5])
        assert (on_board(satellite), catalogue.entries[4].keep) == (["a", "b", "d"], True), steps
        assert len(catalogue.newest_events(events.Alert, 9)) == 1, steps
        if not was_cut:
            break
    assert steps > 30


def test_a_plan_waits_for_its_time_over_a_reboot_and_spares_the_capture_that_it_will_fetch(tmp_path):
    satellite = with_room_for(tmp_path, 2.5)
    take(satellite, "a", "b")
    fly_plan(satellite, f'from = "T+1h"\n{SUMMARIES}[[fetch]]\ncapture = 1')
    fly_plan(satellite, 'from = "T+2h"\nrule = []')
    fly_plan(satellite, "cancel_plans = 2")
    restart(satellite)
    take(satellite, "c")
    assert on_board(satellite) == ["a", "c"]
    satellite.contact(gap=3 * 3600)
    started = [
        (logged.event.counter, logged.time) for logged in satellite.log if logged.event.kind == "plan-started"
    ]
    assert (started[1:], down(satellite)[-1]) == ([(1, 3600)], "a.plan1-1.ccsds123")
    assert read_product(satellite.products["00000003-c.orbp"]).labels is not None
    assert service(satellite).plans.in_force.rules


def test_nothing_is_classified_in_a_pause_and_long_work_begins_only_at_the_end_of_one(satellite):
    fly_plan(satellite, '[[pause]]\nfrom = "T+100s"\nuntil = "T+200s"\nevery = "1000s"')
    for name, time in (("before", 90), ("within", 1150), ("close", 2090)):
        satellite.run(time)
        service(satellite).store.catalogue.put_fact(payload._PACE, (name == "close") * 5000 / CAPTURE_BYTES)
        take(satellite, name)
    assert satellite.contact(gap=0) < 10
    assert (satellite.station.status.waiting, satellite.station.status.paused) == (1, True)
    satellite.run(3000)
    assert [logged.time for logged in satellite.log if logged.event.kind == "product-ready"] == [
        90,
        1200,
        2200,
    ]


def test_settings_lie_over_the_options_until_a_plan_gives_them_back(satellite):
    fly_plan(satellite, '[settings]\ndownlink = "20B"\nquota = "5MB"\nfalse_alarm_rate = "10%"')
    restart(satellite)
    take(satellite, "a")
    assert "budget of 20 bytes" in satellite.events(events.CaptureHeld)[0].reason
    fly_plan(satellite, '[settings]\ndownlink = "default"\nspectra = 2')
    product, status = read_product(*satellite.products.values()), satellite.station.status
    assert (len(product.spectra.rows), status.quota, status.false_alarm_rate) == (2, 5_000_000, 0.1)


def test_a_fetch_can_be_cancelled_and_one_whose_capture_is_deleted_says_so(satellite):
    take(satellite, "a", "b")
    pause = '[[pause]]\nfrom = "T+0s"\nuntil = "T+1h"'
    fly_plan(satellite, f"fetch = [{{ capture = 1 }}, {{ capture = 2 }}]\n{pause}")
    fly_plan(satellite, "cancel_fetches = 1\ndelete = 2\nlist = true")
    satellite.contact()
    assert [event.reason for event in satellite.events(events.FetchDropped)] == [
        "A plan cancelled it.",
        "Its capture is no longer on board.",
    ]
    assert satellite.events(events.OnBoard)[0] == events.OnBoard(1, "a", 20, 20, 8, CAPTURE_BYTES, 0, "kept")


def test_revoking_a_stolen_key_frees_the_counter_and_drops_its_waiting_plans(satellite):
    stolen = SigningKey.generate()
    take(satellite, "a")
    changes = (
        KeyChange(add=Keyring((stolen.verify_key,))),
        KeyChange(revoke=(key_id(stolen.verify_key),)),
    )
    satellite.station.upload(sign_key_change(changes[0], satellite.key, 1))
    satellite.station.upload(signed_plan(satellite, 'from = "T+1d"\ndelete = 1', 2**32 - 1, stolen))
    satellite.station.upload(sign_key_change(changes[1], satellite.key, 2))
    satellite.station.upload(signed_plan(satellite, SUMMARIES, 1))
    satellite.contact()
    satellite.run(2 * 86400)
    assert [event.counter for event in satellite.events(events.PlanAccepted)] == [2**32 - 1, 1]
    assert "revoked" in satellite.events(events.PlanWarning)[0].reason
    assert on_board(satellite) == ["a"]


@pytest.mark.parametrize("text", ['from = "T+2h"\ndelete = 1', '[[pause]]\nfrom = "T+1h"\nuntil = "T+2h"'])
def test_a_time_since_the_start_is_refused_by_a_clock_that_reads_a_date(satellite, text):
    satellite.now = 1.8e9
    take(satellite, "a")
    fly_plan(satellite, text)
    assert "reads a date" in satellite.events(events.UploadRefused)[0].reason
    assert on_board(satellite) == ["a"]


@pytest.mark.parametrize("unset_clock", [0, 1.6e9])
def test_a_dated_plan_on_an_unset_clock_gets_a_warning_and_starts_when_the_set_clock_says(
    satellite, unset_clock
):
    take(satellite, "a")
    satellite.simulation.clock_error = unset_clock
    fly_plan(satellite, 'from = "2099-03-01T12:00:00Z"\ndelete = 1')
    restart(satellite)
    assert ["the clock is not set" in event.reason for event in satellite.events(events.PlanWarning)] == [
        True
    ] * 2
    start = datetime(2099, 3, 1, 12, tzinfo=UTC).timestamp()
    satellite.simulation.clock_error = start - 3600 - (set_at := satellite.now)
    satellite.tick()
    satellite.run(set_at + 3599)
    assert on_board(satellite) == ["a"]
    satellite.run(set_at + 3601)
    assert (on_board(satellite), satellite.log[-1].time) == ([], pytest.approx(start, abs=0.01))


def test_a_command_is_a_plan_that_is_done_at_once_and_uses_no_counter(satellite):
    take(satellite, "a", "b")
    for order in ({"pin": 1, "delete": 2}, {"delete": 1, "from": "T+9h"}, {"delete": "1-3"}):
        satellite.station.command(messages.Order.of(**order))
    satellite.contact()
    assert (on_board(satellite), service(satellite).catalogue.entries[1].keep) == (["a"], True)
    assert (len(satellite.events(events.CommandRefused)), satellite.station.status.plan_counter) == (2, 0)
