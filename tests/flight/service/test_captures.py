import signal
import time
import tracemalloc

import numpy as np
import pytest

from orbayes.flight import classify, read_product
from orbayes.flight.service import jobs, payload
from orbayes.flight.service.simulation import Simulation
from orbayes.ground.station.signing import sign_model
from orbayes.shared.errors import OrbayesError
from orbayes.shared.link import events, messages, test_channel
from rigs.tiny_satellite import TinySatellite, tiny_cube
from tests.captures import write_envi
from tests.flight.service.driving import Killed, kinds, restart, status_of


def test_a_capture_comes_down_as_the_map_that_the_ground_predicts(satellite, old):
    satellite.capture("field", tiny_cube())
    satellite.contact()
    product = read_product(satellite.products["00000001-field.orbp"])
    assert np.array_equal(product.labels, classify(old, tiny_cube()).labels)
    assert product.model_id == old.id
    assert satellite.heard == satellite.log
    assert (satellite.idle.aboard, satellite.idle.stored_bytes) == (0, 128 + tiny_cube().nbytes)


def test_a_raw_capture_keeps_its_georeferencing(satellite, tmp_path):
    tiny_cube().transpose(0, 2, 1).tofile(tmp_path / "strip 1.bil")
    place = "map info = {UTM, 1, 1, 500000, 4400000, 20, 20, 16, North, WGS-84}"
    (tmp_path / "strip 1.hdr").write_text(
        f"ENVI\nsamples = 16\nlines = 16\nbands = 8\ndata type = 12\n"
        f"interleave = bil\nbyte order = 0\n{place}\n"
    )
    satellite.tick(
        b"".join(test_channel.capture_frames([tmp_path / "strip 1.bil", tmp_path / "strip 1.hdr"]))
    )
    satellite.contact()
    assert place.encode() in read_product(satellite.products["00000001-strip_1.orbp"]).georeferencing


def test_raw_data_may_have_any_suffix_and_other_files_of_its_stem(satellite):
    inbox = satellite.settings.store / "inbox"
    write_envi(inbox / "odd.cube", tiny_cube())
    write_envi(inbox / "usual.bil", tiny_cube())
    (inbox / "usual.aux").write_text("statistics")
    satellite.contact()
    assert list(satellite.products) == ["00000001-odd.orbp", "00000002-usual.orbp"]


def test_a_capture_stays_in_the_inbox_whatever_the_harness_calls_it(satellite):
    satellite.inject(test_channel.CapturePiece("../../text.npy", 0, b"not an array", True))
    assert (satellite.settings.store / "inbox/text.npy").read_bytes() == b"not an array"


def crash_on(monkeypatch, is_poison, how=lambda: signal.raise_signal(signal.SIGKILL)):
    def work(model, capture, *arguments, real=jobs.classified, **options):
        return how() if is_poison(model, capture) else real(model, capture, *arguments, **options)

    monkeypatch.setattr(jobs, "classified", work)


def is_poison(model, capture):
    return "poison" in capture.name


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        (lambda: signal.raise_signal(signal.SIGKILL), "ended with Killed"),
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: bytearray(2**28), "ran out of memory"),
        (lambda: time.sleep(60), "longer than the 0.5 s"),
    ],
    ids=["signal", "bug", "memory", "time"],
)
def test_a_capture_that_kills_its_worker_goes_last_and_is_held_until_a_new_model(
    tmp_path, old, new, monkeypatch, how, reason
):
    satellite = TinySatellite(tmp_path, old, job_time=0.5 if "longer" in reason else 600)
    with monkeypatch.context() as patch:
        crash_on(patch, is_poison, how)
        for name in ("poison", "sound"):
            np.save(satellite.settings.store / f"inbox/{name}.npy", tiny_cube())
        satellite.tick()
        restart(satellite)
    deaths = [event for event in satellite.events(events.WorkerDied) if event.number == 1]
    assert [reason in event.reason for event in deaths] == [True] * payload.MOST_ATTEMPTS
    assert kinds(satellite)[-2:] == ["worker-died", "capture-held"]
    if "longer" not in reason:  # on a busy machine, half a second may be too short for any capture
        satellite.station.upload(sign_model(new, satellite.key, 1))
        satellite.contact()
        assert list(satellite.products) == ["00000002-sound.orbp", "00000001-poison.orbp"]


@pytest.mark.parametrize("is_the_models_fault", [False, True])
def test_a_death_fails_a_trial_only_if_the_old_model_then_succeeds(
    satellite, old, new, monkeypatch, is_the_models_fault
):
    satellite.station.upload(sign_model(new, satellite.key, 1))
    satellite.contact()
    crash_on(monkeypatch, (lambda model, capture: model.id == new.id) if is_the_models_fault else is_poison)
    for name in ("poison", "sound"):
        satellite.capture(name, tiny_cube())
    satellite.contact()
    makers = [read_product(content).model_id for content in satellite.products.values()]
    assert makers == ([old.id] * 2 if is_the_models_fault else [new.id])
    assert (satellite.station.status.model, satellite.station.status.on_trial) == (makers[0], False)


def test_power_cuts_in_a_classification_count_against_the_capture_and_not_the_model(satellite, new):
    satellite.station.upload(sign_model(new, satellite.key, 1))
    satellite.contact()
    np.save(satellite.settings.store / "inbox/long.npy", tiny_cube())
    cut = test_channel.frame(test_channel.CutPower(in_job=True))
    for _ in range(payload.MOST_ATTEMPTS):
        satellite.simulation = Simulation(satellite.settings)
        satellite.simulation._tell = fail_at_the_second_boot()
        with pytest.raises(Killed):
            satellite.tick(cut)
    restart(satellite)
    status = status_of(satellite)
    assert (status.held, status.model, status.on_trial) == (1, new.id, True)


def fail_at_the_second_boot():
    boots = []

    def echo(logged):
        boots.extend([logged] * isinstance(getattr(logged, "event", None), events.Booted))
        if len(boots) > 1:
            raise Killed

    return echo


@pytest.mark.parametrize("dtype", ["float16", "int64"])
def test_an_array_that_must_be_converted_is_classified_in_less_memory_than_it_takes(tmp_path, old, dtype):
    satellite = TinySatellite(tmp_path, old, job_memory=6 * 2**20, downlink=2000)
    cube = np.tile(tiny_cube(), (64, 32, 1)).astype(dtype)  # 16 MiB as float32
    np.save(satellite.settings.store / "inbox/wide.npy", cube)
    tracemalloc.start()
    satellite.tick()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    satellite.contact()
    counts = np.bincount(classify(old, cube).labels.ravel(), minlength=4)[:4]
    assert (read_product(*satellite.products.values()).counts, peak < 2**21) == (tuple(counts), True)


def test_the_status_counts_the_captures_on_board_and_tells_the_time(satellite):
    for name in "abcd":
        satellite.capture(name, tiny_cube())
    satellite.simulation.clock_error = 1.8e9
    status = status_of(satellite)
    assert (status.captures, status.waiting, status.time) == (
        4,
        0,
        pytest.approx(1.8e9 + satellite.now, abs=5),
    )


@pytest.mark.parametrize(
    ("option", "planned", "corrects"),
    [(True, None, True), (False, None, False), (True, False, False), (False, True, True)],
)
def test_the_correction_is_turned_off_by_an_option_or_a_plan(
    tmp_path, monkeypatch, old, option, planned, corrects
):
    satellite = TinySatellite(tmp_path, old, correction=option)
    if planned is not None:
        satellite.station.command(messages.Order.of(settings={"correction": planned}))
        satellite.contact()

    def tell(*arguments, correction, **options):
        raise OrbayesError(str(correction))

    monkeypatch.setattr(jobs, "classified", tell)
    satellite.capture("field", tiny_cube())
    assert satellite.events(events.CaptureHeld)[0].reason == str(corrects)


def test_the_stacks_of_many_threads_do_not_use_up_a_jobs_memory(tmp_path, old):
    satellite = TinySatellite(tmp_path, old, threads=32, job_memory=16 * 2**20)
    satellite.capture("field", tiny_cube(size=256))
    assert kinds(satellite)[-1] == "product-ready"
