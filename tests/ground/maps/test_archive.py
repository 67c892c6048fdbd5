import os
import signal
import socket
import time
import zipfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import dask
import h5py
import numpy as np
import pytest
from distributed import Client, LocalCluster
from psutil import Process

from orbayes.ground.tasks import run_tasks
from tests.ground.maps.fields import answer, landscape, orbayes, read_tif, refusal, save_model, save_tif

SCENES = "a.tif b.tif c.npy"
CLUSTER = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0, "memory_limit": 0}


@pytest.fixture
def archive(desk):
    save_tif("a.tif", landscape(seed=1)[0])
    save_tif("b.tif", landscape(30, 20, seed=2)[0])
    np.save("c.npy", landscape(seed=3)[0])


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, **CLUSTER) as workers:
        yield workers


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_each_scene_gets_its_own_files(archive):
    told = answer(f"classify model.orb {SCENES} --out maps --confidence maps")
    assert (told["mapped"], told["pixels"]) == (3, 2000 + 600 + 2000)
    assert {"a.tif", "a.confidence.tif", "b.tif", "c.npy", "c.confidence.npy"} < set(contents("maps"))
    orbayes("classify model.orb c.npy --out alone.npy")
    assert (np.load("maps/c.npy") == np.load("alone.npy")).all()


def test_a_bad_scene_stops_no_other_and_a_rerun_does_only_what_is_left(archive):
    good = Path("a.tif").read_bytes()
    Path("a.tif").write_bytes(good[:100])
    told = answer(f"classify model.orb {SCENES} --out maps", status=1)
    assert [scene["status"] for scene in told["scenes"].values()] == ["failed", "mapped", "mapped"]
    assert "a.tif" in told["scenes"]["a"]["error"]
    written = Path("maps/b.tif").stat().st_ino
    Path("a.tif").write_bytes(good)
    told = answer(f"classify model.orb {SCENES} --out maps --threads 2")
    assert [scene["status"] for scene in told["scenes"].values()] == ["mapped", "skipped", "skipped"]
    assert Path("maps/b.tif").stat().st_ino == written


def test_a_rerun_adds_a_layer_that_was_not_asked_for_before(archive):
    orbayes(f"classify model.orb {SCENES} --out maps")
    assert answer(f"classify model.orb {SCENES} --out maps --novelty layers")["mapped"] == 3
    assert len(contents("layers")) == 3


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("other.orb", "made by model"),
        ("model.orb --sweeps 5", "other options"),
        ("model.orb --false-alarm-rate 0.1", "other options"),
        ("model.orb --nodata 900", "other options"),
        ("model.orb --no-correction", "other options"),
    ],
)
def test_a_map_made_in_another_way_is_neither_kept_silently_nor_replaced(archive, line, cause):
    save_model(Path("other.orb"), lean=1)
    orbayes(f"classify model.orb {SCENES} --out maps")
    before = contents("maps")
    assert cause in refusal(f"classify {line} {SCENES} --out maps")
    assert contents("maps") == before
    assert answer(f"classify {line} {SCENES} --out maps --overwrite")["mapped"] == 3


def test_a_scene_that_changed_after_its_map_is_named(archive):
    orbayes(f"classify model.orb {SCENES} --out maps")
    np.save("c.npy", landscape(seed=4)[0])
    os.utime("maps/c.npy", (0, 0))
    assert "c.npy has changed" in refusal(f"classify model.orb {SCENES} --out maps")


@pytest.mark.parametrize("name", ["a.tif", "c.npy"])
def test_a_map_that_was_cut_short_is_not_taken_for_finished(archive, name):
    orbayes(f"classify model.orb {SCENES} --out maps")
    Path("maps", name).write_bytes(Path("maps", name).read_bytes()[:-50])
    assert "cannot be read" in refusal(f"classify model.orb {SCENES} --out maps")


def test_a_scheduler_that_does_not_answer_is_named(archive):
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "100ms"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert address in refusal(f"classify model.orb {SCENES} --out maps --scheduler {address}")


def test_maps_never_replace_their_scenes(archive):
    assert "same file as the input" in refusal(f"classify model.orb {SCENES} --out . --overwrite")


def test_a_cluster_gives_the_local_bytes_also_when_a_worker_is_killed(archive, cluster):
    save_tif("large.tif", landscape(700, 700)[0])
    line = f"classify model.orb large.tif {SCENES} --out {{0}} --probabilities {{0}}"
    orbayes(line.format("local"))
    remote = f"{line} --scheduler {cluster.scheduler_address}"
    assert answer(remote.format("calm"))["mapped"] == 4
    assert contents("calm") == contents("local")

    def kill_the_worker_that_writes_the_large_map():
        with Client(cluster, set_as_default=False) as client:
            pids = set(client.run(os.getpid).values())
            waiting.set_result(None)
            deadline = time.monotonic() + 120
            while time.monotonic() < deadline:
                for pid in pids:
                    if any(
                        "large" in file.path and "draft" in file.path for file in Process(pid).open_files()
                    ):
                        os.kill(pid, signal.SIGKILL)
                        return pid
                time.sleep(0.002)
        return None

    waiting = Future()
    with ThreadPoolExecutor(1) as thread:
        killed = thread.submit(kill_the_worker_that_writes_the_large_map)
        waiting.result(60)
        told = answer(remote.format("rough"))
        assert killed.result()
    assert told["failed"] == 0
    assert contents("rough") == contents("local")


def test_a_failing_task_is_reported_beside_the_others(cluster):
    for scheduler in (None, cluster.scheduler_address):
        outcomes = {
            done.name: done for done in run_tasks(int, {"x": "1", "y": "two", "z": "3"}, scheduler=scheduler)
        }
        assert [outcomes[name].value for name in "xyz"] == [1, None, 3]
        assert "ValueError" in outcomes["y"].error


def test_a_task_that_kills_its_worker_does_not_fail_those_queued_behind_it():
    def work(deadly):
        time.sleep(0.3)  # until the others are queued
        return os.kill(os.getpid(), signal.SIGKILL) if deadly else "done"

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=1, threads_per_worker=1, **CLUSTER) as alone,
    ):
        outcomes = run_tasks(work, {"a": True, "b": False}, scheduler=alone.scheduler_address)
        by_name = {outcome.name: outcome for outcome in outcomes}
    assert "died" in by_name["a"].error
    assert by_name["b"].value == "done"


def test_only_the_drafts_of_its_own_outputs_are_cleared_away(archive):
    Path("maps").mkdir()
    own, other = Path("maps/.a.0123abcd.draft.tif"), Path("maps/.a.2.0123abcd.draft.tif")
    own.touch()
    other.touch()
    orbayes(f"classify model.orb {SCENES} --out maps")
    assert (own.exists(), other.exists()) == (False, True)


def test_workers_find_a_part_of_a_file_that_is_named_from_the_working_folder(archive, cluster):
    with h5py.File("d.nc", "w") as file, zipfile.ZipFile("e.zip", "w") as zipped:
        file["cube"], file["other"] = np.load("c.npy"), landscape(seed=4)[0]
        zipped.write("a.tif", "e.tif")
    line = 'classify model.orb NETCDF:"d.nc":cube /vsizip/e.zip/e.tif --out parts'
    orbayes(f"{line} --scheduler {cluster.scheduler_address}")
    orbayes(f"classify model.orb {SCENES} --out maps")
    np.testing.assert_array_equal(read_tif("parts/d.tif"), np.load("maps/c.npy"))
    np.testing.assert_array_equal(read_tif("parts/e.tif"), read_tif("maps/a.tif"))
