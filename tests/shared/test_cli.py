"""What holds for every command of every program."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from orbayes.flight import Capture, Model, write_product
from orbayes.flight.commands import main as flight
from orbayes.ground import SceneOptions, classify_scene, suggest, update
from orbayes.ground.commands import main as ground
from orbayes.ground.training.run import Run, draft_of
from orbayes.hil.commands import main as hil
from orbayes.shared import OrbayesError
from orbayes.shared.cli.options import OUTPUT
from orbayes.shared.formats.keys import generate_keys
from tests.needs import ROOT

PROGRAMS = {"orbayes": ground, "orbayes-flight": flight, "orbayes-hil": hil}
COMMANDS = [
    pytest.param(program, program.get_command(None, name), id=f"{title} {name}")
    for title, program in PROGRAMS.items()
    for name in program.list_commands(None)
]


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples = ROOT / "tests" / "samples"
    shutil.copytree(samples / "run-1", "run")
    for name in ("capture.bil", "capture.hdr", "model-v1.orb", "product-v1.orbp"):
        shutil.copy(samples / name, name.replace("-v1", ""))
    for name in ("mission", "other"):
        generate_keys(Path(name))
    Path("renamed").write_bytes(b"\xef\xbb\xbf\r\n" + Path("other.key").read_bytes().upper())
    shutil.copy("other.key", "odd.pub")
    Path("link.orb").symlink_to("model.orb")
    Path("hard.orb").hardlink_to("model.orb")
    Path("product.tif").symlink_to("product.orbp")
    Path("latest").symlink_to("run")
    bands = len(Model.load("run/sparse.orb").description.bands)
    np.save("scene.npy", np.random.default_rng(0).uniform(0, 1000, (8, 8, bands)))
    np.save("labels.npy", np.ones((8, 8), np.uint8))
    Path("scenes.csv").write_text("scene\nscene.npy\n")

    Path("results/updates").mkdir(parents=True)
    Path("results/results.json").write_text("{}")
    shutil.copy("model.orb", "results/updates/new.orb")
    Path("again.toml").write_text('model = "results/updates/new.orb"\nduration = "1min"\n')
    Path("results/updates/inside.toml").write_text('model = "../../model.orb"\nduration = "1min"\n')

    weights = onnx.numpy_helper.from_array(np.eye(Capture.open("capture.bil").shape[2], 2, dtype="f4"), "w")
    ends = [
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", width])]
        for name, width in zip("xy", weights.dims, strict=True)
    ]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("MatMul", ["x", "w"], ["y"])], "g", *ends, [weights]
    )
    network = onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)])
    onnx.save(network, "net.onnx", save_as_external_data=True, location="net.data", size_threshold=0)


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def invoke(line):
    program, *words = line.split()
    return CliRunner().invoke(PROGRAMS[program], words, catch_exceptions=False)


SIGN = "orbayes sign model.orb --key mission.key --counter 1"
FLASH = "orbayes flash model.orb --key mission.key"
ON_BOARD = "orbayes-flight classify capture.bil --model model.orb"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{SIGN} --out mission.key", "mission.key is an input"),
        (f"{SIGN} --out run/../model.orb", "the same file as the input model.orb"),
        (f"{SIGN} --out link.orb", "the same file as the input model.orb"),
        (f"{SIGN} --out hard.orb", "the same file as the input model.orb"),
        (f"{SIGN} --base run/sparse.orb --out latest/sparse.orb", "the input run/sparse.orb"),
        (f"{SIGN} --out other.key", "is a secret key"),
        (f"{SIGN} --out renamed", "is a secret key"),
        (f"{FLASH} --image mission.key", "is an input"),
        (f"{FLASH} --image model.orb", "the input"),
        (f"{FLASH} --image other.key", "is a secret key"),
        (f"{ON_BOARD} --out capture.bil", "is an input"),
        (f"{ON_BOARD} --out capture.hdr", "capture.hdr is an input"),
        (f"{ON_BOARD} --out model.orb", "is an input"),
        ("orbayes keygen --out odd", "odd.pub is a secret key"),
        ("orbayes decode product.tif --out product.tif", "is an input"),
        ("orbayes decode product.orbp --out product.tif", "the input product.orbp"),
        ("orbayes classify run/sparse.orb scene.npy --out scene.npy", "is an input"),
        ("orbayes classify run/sparse.orb scenes.csv --out .", "the input scene.npy"),
        ("orbayes update run scene.npy --labels labels.npy --out run", "is an input"),
        ("orbayes update latest scene.npy --labels labels.npy --out run", "the input latest/"),
        ("orbayes train scene.npy --labels run/metrics.json --out run", "is an input"),
        ("orbayes suggest run scenes.csv --count 1 --out scenes.csv", "is an input"),
        ("orbayes pack net.onnx --out net.onnx --calibrate capture.bil", "is an input"),
        ("orbayes pack net.onnx --out net.data --calibrate capture.bil", "is an input"),
        ("orbayes pack net.onnx --calibrate capture.bil --out capture.hdr", "is an input"),
        ("orbayes-hil run again.toml --out results", "updates holds the input"),
        ("orbayes-hil run results/updates/inside.toml --out results", "updates holds the input"),
    ],
)
def test_overwrite_destroys_no_input_and_no_secret_key(desk, line, words):
    before = contents()
    result = invoke(f"{line} --overwrite")
    assert (result.exit_code, contents()) == (1, before)
    assert words in result.stderr


@pytest.mark.parametrize(
    "call",
    [
        lambda: write_product(
            Model.load("link.orb"), Capture.open("capture.bil"), "model.orb", overwrite=True
        ),
        lambda: write_product(
            Model.load("model.orb"), Capture.open("capture.hdr"), "capture.bil", overwrite=True
        ),
        lambda: update("run", "scene.npy", "labels.npy", "latest", overwrite=True),
        lambda: suggest("run", "scenes.csv", 1).write("scenes.csv", overwrite=True),
        lambda: classify_scene(
            "run/sparse.orb",
            "scene.npy",
            "labels.npy",
            scene_options=SceneOptions(masks=["labels.npy"]),
            overwrite=True,
        ),
    ],
)
def test_nor_does_it_in_python(desk, call):
    before = contents()
    with pytest.raises(OrbayesError, match="not even --overwrite"):
        call()
    assert contents() == before


def test_overwrite_still_replaces_outputs_and_a_key_with_a_key(desk):
    for line, name in (
        (f"{SIGN} --out run/sparse.orb", "run/sparse.orb"),
        ("orbayes keygen --out other", "other.key"),
    ):
        before = Path(name).read_bytes()
        assert invoke(f"{line} --overwrite").exit_code == 0
        assert Path(name).read_bytes() != before


@pytest.mark.parametrize(("program", "command"), COMMANDS)
def test_a_command_that_can_overwrite_says_which_paths_are_outputs(program, command):
    can_overwrite = any(parameter.name == "overwrite" for parameter in command.params)
    assert not can_overwrite or any(parameter.type is OUTPUT for parameter in command.params)


@pytest.mark.parametrize(("program", "command"), COMMANDS)
def test_an_option_of_one_value_cannot_be_given_twice(program, command):
    for option in (each for each in command.params if isinstance(each, click.Option)):
        flag, more = option.opts[0], ["3"] * (option.nargs - 1)
        words = [flag, flag] if option.is_flag else [flag, "a=1", *more, f"{flag}=b=2", *more]
        result = CliRunner().invoke(program, [command.name, *words, "--help"])
        refused = result.exit_code == 2 and f"{flag} is given 2 times" in result.stderr
        assert refused == (not option.multiple and not option.is_flag), flag


# The signal comes when the draft is full, just before it would take its place.
STOPPED = """
import os, signal, sys
from orbayes.shared import files
from orbayes.{}.commands import main
signal.signal({number}, signal.SIG_DFL)
files.sync = lambda path: os.kill(os.getpid(), {number})
main()
"""


@pytest.mark.parametrize(
    ("package", "line", "number"),
    [
        ("ground", f"{FLASH} --image sat.img", signal.SIGTERM),
        ("ground", "orbayes keygen --out mission --overwrite", signal.SIGHUP),
        ("flight", f"{ON_BOARD} --out product.orbp --overwrite", signal.SIGTERM),
    ],
)
def test_a_terminated_command_leaves_no_draft_and_dies_of_the_signal(desk, package, line, number):
    before = contents()
    program = STOPPED.format(package, number=int(number))
    done = subprocess.run([sys.executable, "-c", program, *line.split()[1:]], capture_output=True)
    assert (done.returncode, done.stderr, contents()) == (-number, b"", before)


def test_a_stopped_run_that_cannot_be_resumed_leaves_no_draft(desk):
    def stopped():
        with draft_of(Run.open("run").folder, None, overwrite=True) as draft:
            (draft / "sparse.orb").write_bytes(b"half")
            raise SystemExit

    before = contents()
    with pytest.raises(SystemExit):
        stopped()
    assert contents() == before
