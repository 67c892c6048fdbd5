"""The same mission wherever the flight software runs, and nothing left behind when it goes wrong."""

import json
import os
import select
import shlex
import signal
import subprocess
import sys
import threading
import time
import tty
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from orbayes.flight import Model
from orbayes.ground.station.flashing import flash_model
from orbayes.shared.errors import OrbayesError
from orbayes.shared.formats.keys import generate_keys, load_signing_key
from orbayes.shared.link import test_channel
from tests.hil.fields import failed
from tests.needs import ROOT, SAMPLES, need_compiler, need_program
from tests.networks import patchy_cube, random_model

PROGRAMS = Path(sys.executable).parent
MISSION = """
    link = {loss = "10%", bit_error_rate = 1e-6}
    capture = [{file = "patchy.npy", at = "1min", count = 2, every = "30min"}]
    upload = [{model = "second.orb", base = "first.orb"}]
    fault = [{kind = "power-cut", at = "2min"}, {kind = "bit-flip", at = "30min"}]
    expect = [{product = "patchy"}, {model = "second.orb"}, {event = "repaired"}]
    [passes]
    windows = [{start = "10min", length = "1min"}, {start = "40min", length = "1min"}]
"""


@pytest.fixture
def products_on(fly, tmp_path):
    """Flies a mission whose models use context, smoothing and novelty, and returns its products' bytes."""
    np.save(tmp_path / "patchy.npy", patchy_cube())
    for seed, name in enumerate(("first.orb", "second.orb")):
        (tmp_path / name).write_bytes(random_model(seed=seed).image)

    def products_on(**target):
        result = fly(MISSION, 'model = "first.orb"\nduration = "1h"\npatience = "10min"\n', **target)
        assert not failed(result)
        products = {name: delivery.file.read_bytes() for name, delivery in result.record.deliveries.items()}
        assert len(set(products.values())) == 2
        return products

    return products_on


@pytest.fixture
def board(products_on, tmp_path):
    """The key and the command of a satellite that its owner flashed."""
    key, trust = generate_keys(tmp_path / "mission", overwrite=False)
    flash_model(Model.load(tmp_path / "first.orb"), tmp_path / "board.img", load_signing_key(key))
    files = {"--image": tmp_path / "board.img", "--trust": trust, "--store": tmp_path / "store"}
    return key, [
        str(PROGRAMS / "orbayes-flight"),
        "serve",
        *(f"{flag}={path}" for flag, path in files.items()),
    ]


@contextmanager
def null_modem():
    """Two pseudo-terminals, wired to each other."""
    (near, near_port), (far, far_port) = os.openpty(), os.openpty()
    done = threading.Event()

    def carry(source, sink):
        while not done.is_set():
            data = os.read(source, 4096) if select.select([source], [], [], 0.05)[0] else b""
            while data:
                data = data[os.write(sink, data) :]

    wires = [threading.Thread(target=carry, args=ends, daemon=True) for ends in ((near, far), (far, near))]
    for wire, port in zip(wires, (near_port, far_port), strict=True):
        tty.setraw(port)
        wire.start()
    yield os.ttyname(near_port), os.ttyname(far_port)
    done.set()
    for wire in wires:
        wire.join()
    for descriptor in (near, near_port, far, far_port):
        os.close(descriptor)


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return result


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture(scope="module")
def armv7_root():
    """The Debian package and what it depends on, unpacked."""
    need_compiler("arm-linux-gnueabihf-gcc", "libc6-dev-armhf-cross")
    need_program("qemu-arm")
    need_program("apt-get")
    root = ROOT / "build/arm-root"
    subprocess.run(
        [ROOT / "scripts/arm-root.sh", root], check=True, env={**os.environ, "PYTHON": sys.executable}
    )
    assert (root / "usr/bin/python3").read_bytes()[18] == 40  # the ELF machine number of 32-bit ARM
    return root


def test_armv7_under_qemu_gives_the_local_products(products_on, armv7_root):
    assert products_on(target=f"qemu:{armv7_root}") == products_on()


def test_the_armv7_package_classifies_with_neon_and_inspects_the_product(armv7_root, tmp_path):
    def run(program, *arguments):
        python = ["qemu-arm", "-cpu", "cortex-a9", "-L", armv7_root, armv7_root / "usr/bin/python3", "-I"]
        command = [*python, armv7_root / "usr/bin" / program, *arguments, "--json"]
        return json.loads(subprocess.check_output(command, cwd=SAMPLES))

    made = run(
        "orbayes-flight", "classify", "capture.bil", "--model", "model-v1.orb", "--out", tmp_path / "p"
    )
    assert (made["isa"], run("orbayes", "inspect", tmp_path / "p")["model"]) == ("neon", made["model"])


def test_the_armv7_package_has_a_unit_that_systemd_accepts(armv7_root):
    command = [need_program("systemd-analyze"), "verify", f"--root={armv7_root}", "orbayes.service"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")  # an unknown setting is only a warning


def test_a_board_on_a_pseudo_terminal_gives_the_local_products(products_on, board):
    key, serve = board
    with (
        null_modem() as (ours, theirs),
        subprocess.Popen([*serve, "--simulated", "--serial", theirs]) as process,
    ):
        try:
            # Opening a port discards what was sent to it, so wait until the board listens.
            waiting_in = Path(f"/proc/{process.pid}/wchan")
            eventually(lambda: any(call in waiting_in.read_text() for call in ("select", "poll")))
            over_serial = products_on(target=f"serial:{ours}@921600", key=key)
        finally:
            process.kill()
    assert over_serial == products_on()


def test_a_board_behind_a_command_gives_the_local_products(products_on, board):
    key, serve = board
    like_ssh = ["sh", "-c", 'cat | "$@" | cat', "board"]
    assert products_on(target=shlex.join([*like_ssh, *serve]), key=key) == products_on()


def test_a_product_left_on_a_board_does_not_pass_for_a_new_one(fly, board):
    key, serve = board
    head, capture = (
        'model = "first.orb"\nduration = "1h"\n',
        '[[capture]]\nfile = "patchy.npy"\nat = "30min"\n',
    )
    assert fly(capture, head, target=shlex.join(serve), key=key).record.aboard == 1

    again = fly(capture + '[[expect]]\nproduct = "patchy"', head, target=shlex.join(serve), key=key)

    assert list(again.record.deliveries) == ["earlier.00000001-patchy"]
    assert "never came down" in " ".join(failed(again).values())
    assert "No accepted capture is lost" not in failed(again)


@pytest.mark.parametrize(
    ("script", "evidence"),
    [
        ("echo no route to board >&2; exit 255", "ended with status 255. no route to board"),
        ("kill -SEGV $$", "ended with signal 11"),
        ("sleep 600 & echo $! > {marker}; wait", "gave no answer for 2 s"),
        ("yes login: & echo $! > {marker}; wait", "gave no answer for 2 s"),
    ],
    ids=["exits", "crashes", "hangs", "babbles"],
)
def test_a_broken_target_fails_the_scenario_and_leaves_no_process(fly, tmp_path, script, evidence):
    marker = tmp_path / "pid"
    patience = "2s" if "answer" in evidence else "2min"
    result = fly(f'patience = "{patience}"', target=shlex.join(["sh", "-c", script.format(marker=marker)]))
    assert evidence in failed(result)["The mission runs to its end"]
    assert not [child for child in psutil.Process().children() if str(tmp_path) in " ".join(child.cmdline())]
    if "marker" in script:
        with suppress(psutil.NoSuchProcess):
            grandchild = psutil.Process(int(marker.read_text()))
            eventually(lambda: not alive(grandchild), 10)


def test_a_target_that_never_lets_time_move_fails_the_scenario(fly, tmp_path):
    (tmp_path / "idle").write_bytes(test_channel.frame(test_channel.Idle(0.0, 0, 0)))
    stuck = "import os, sys\nidle = open(sys.argv[1], 'rb').read()\nwhile os.read(0, 4096): os.write(1, idle)"
    result = fly("", target=shlex.join([sys.executable, "-S", "-c", stuck, str(tmp_path / "idle")]))
    assert "stand still" in failed(result)["The mission runs to its end"]


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill"])
def test_an_interrupted_harness_leaves_no_stopped_process_and_no_verdict(
    scenario_file, tmp_path, interruption
):
    command = [
        PROGRAMS / "orbayes-hil",
        "run",
        scenario_file('computer.cpu_share = "1%"'),
        "--out",
        tmp_path / "out",
    ]
    # A background job of a shell would otherwise inherit the wish to ignore Ctrl-C.
    with subprocess.Popen(
        ["env", "--default-signal=INT", *command], stderr=subprocess.PIPE, text=True
    ) as harness:
        try:

            def stopped():
                with suppress(psutil.NoSuchProcess):
                    children = psutil.Process(harness.pid).children()
                    return [child for child in children if child.status() == psutil.STATUS_STOPPED]

            (target,) = eventually(stopped)
            harness.send_signal(interruption)
            complaint = harness.communicate(timeout=60)[1]
        finally:
            harness.kill()

    eventually(lambda: not alive(target), 10)
    assert harness.returncode != 0
    assert "Traceback" not in complaint
    assert not (tmp_path / "out/results.json").exists()


@pytest.mark.parametrize(
    ("target", "keyed", "cure"),
    [
        ("locl", False, "A target is local, qemu:FOLDER"),
        ("qemu", False, "scripts/arm-root.sh"),
        ("ssh 'board", False, "Check its quotes"),
        ("serial:{folder}/no-port", False, "--key"),
        ("serial:{folder}/no-port", True, "Check its name"),
        ("serial:{folder}/no-port@fast", True, "@115200"),
        ("local", True, "Leave out the key"),
    ],
)
def test_a_target_that_cannot_work_is_refused_with_its_cure(fly, tmp_path, target, keyed, cure):
    key = generate_keys(tmp_path / "mission", overwrite=False)[0] if keyed else None
    with pytest.raises(OrbayesError, match=cure):
        fly("", target=target.format(folder=tmp_path), key=key)
