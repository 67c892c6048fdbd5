"""The `satellite` fixture, used as a mission's own tests would use it."""

import subprocess
import sys

import numpy as np
import pytest

from orbayes.flight import UNKNOWN, Model, classify
from orbayes.ground.station.signing import sign_model
from orbayes.hil import MissionFailure
from orbayes.shared.errors import OrbayesError
from tests.networks import patchy_cube, random_model

pytestmark = pytest.mark.satellite(passes={"first": "10min", "every": "1h", "length": "2min"})


@pytest.mark.satellite(link={"uplink": "9.6kbit/s", "loss": "20%"})
def test_a_model_can_be_changed_in_flight(satellite, mission_files):
    satellite.flash(mission_files / "old.orb")
    new, cube = Model.load(mission_files / "new.orb"), np.load(mission_files / "scene.npy")

    satellite.upload(new)
    satellite.cut_power(after_writes=1)
    assert satellite.wait_for_event("upload-accepted", within="2h").model == new.id == satellite.model_id
    product = satellite.wait_for_product(satellite.capture(cube), within="2h")

    assert np.array_equal(product.labels, classify(new, cube).labels)
    assert [event.kind for event in satellite.events].count("booted") == 2

    satellite.upload(mission_files / "old.orb", counter=1)
    assert "counter" in satellite.wait_for_event("upload-refused", within="2h").reason
    satellite.send(b"not an upload")
    satellite.wait_for_event("upload-refused", within="2h")
    assert satellite.model_id == new.id


def test_the_model_in_a_prepared_difference_is_known_to_the_map_check(satellite, mission_files):
    old, new = (Model.load(mission_files / name) for name in ("old.orb", "new.orb"))
    satellite.flash(old)
    satellite.send(sign_model(new, satellite._key, 1, base=old))
    assert satellite.record.models[new.id].image == new.image


def test_a_telecommand_makes_the_satellite_mark_unknown_pixels(satellite):
    model, cube = random_model(), patchy_cube()
    satellite.flash(model)
    satellite.set_false_alarm_rate(0.5)
    satellite.wait("15min")

    product = satellite.wait_for_product(satellite.capture(cube), within="1h")

    expected = classify(model, cube, unknown_above=model.novelty_threshold(0.5)).labels
    assert (expected == UNKNOWN).any()
    assert np.array_equal(product.labels, expected)


def test_a_missed_deadline_fails_the_test_with_the_last_events(satellite, mission_files):
    satellite.flash(mission_files / "old.orb")
    satellite.lose_pass()
    name = satellite.capture(mission_files / "scene.npy", "field")
    with pytest.raises(
        MissionFailure, match=r"(?s)field did not come by T\+1:00:00.*Product 1, field, is ready"
    ):
        satellite.wait_for_product(name, within="1h")
    satellite.wait_for_product(name, within="15min")


@pytest.mark.satellite(computer={"cpu_share": "50%"})
def test_work_that_begins_in_time_but_ends_late_misses_its_deadline(satellite, mission_files):
    satellite.flash(mission_files / "old.orb")
    with pytest.raises(MissionFailure, match="booted did not come"):
        satellite.wait_for_event("booted", within="10ms")


def test_pytest_shows_a_refusal_at_the_users_own_line(satellite):
    with pytest.raises(OrbayesError) as refusal:
        satellite.wait("1s")
    assert [entry.path.name for entry in refusal.traceback.filter(refusal)] == ["test_plugin.py"]


@pytest.mark.satellite(duration="1min")
def test_misuse_is_refused_with_its_cure(satellite, mission_files):
    with pytest.raises(OrbayesError, match="Call flash first"):
        satellite.wait("1s")
    satellite.flash(mission_files / "old.orb")
    for misuse, cure in [
        (lambda: satellite.flash(mission_files / "new.orb"), "Use upload"),
        (lambda: satellite.capture(mission_files / "scene.npy", "../up"), "cannot name a capture"),
        (lambda: satellite.capture(mission_files / "gone.npy"), "Check the path"),
        (lambda: satellite.wait_for_product("never-taken", "1s"), "No capture is named"),
        (lambda: satellite.wait_for_event("boot", "1s"), "Did you mean booted"),
        (lambda: satellite.flip_bit("disk"), "image or store"),
        (lambda: satellite.flip_bit(bit=-1), "0 or more"),
        (lambda: satellite.cut_power(after_writes=-1), "0 or more"),
        (lambda: satellite.wait(float("nan")), "0 or more"),
        (lambda: satellite.wait("2min"), "longer duration"),
    ]:
        with pytest.raises(OrbayesError, match=cure):
            misuse()


def test_a_project_gets_the_plugin_without_its_weight_and_is_told_what_a_flight_install_lacks(tmp_path):
    (tmp_path / "test_theirs.py").write_text(
        "import sys, pytest\n"
        "def test_light():\n"
        "    assert not {'numpy', 'pydantic', 'orbayes.flight'} & set(sys.modules)\n"
        "def test_flight_install(request, monkeypatch):\n"
        "    monkeypatch.setitem(sys.modules, 'pydantic', None)\n"
        "    request.getfixturevalue('satellite')\n"
        "@pytest.mark.satellite(presett='ops-sat')\n"
        "def test_misspelt(satellite): pass\n"
    )
    only_ours = ["--disable-plugin-autoload", "-p", "orbayes", "--strict-markers"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *only_ours], cwd=tmp_path, capture_output=True, text=True
    )
    assert "1 failed, 1 passed, 1 error" in run.stdout
    assert 'needs pydantic, which a flight install lacks: pip install ".[ground]"' in run.stdout
    assert "presett is not a key. Did you mean preset?" in run.stdout
