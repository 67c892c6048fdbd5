"""The core as a board without Python gets it."""

import os
import subprocess
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from orbayes.flight import Capture, Model, write_product
from orbayes.ground.model.network import Layer
from rigs.fuzzing import SEEDS, fuzz
from rigs.instructions import by_stage, instructions_a_pixel
from rigs.map_coders import CODERS, hypso_maps
from rigs.memory import cost_of
from rigs.stack import TARGETS, worst_stack
from rigs.subjects import build, write_capture
from tests import skies
from tests.captures import MAP_INFO, awkward, write_envi
from tests.needs import REFERENCE_DATA, SAMPLES, lacking, need_compiler, need_program
from tests.networks import packed, patchy_cube, random_model, random_network

COMPILERS = {
    "armv7": ("arm-linux-gnueabihf-gcc", "libc6-dev-armhf-cross"),
    "aarch64": ("aarch64-linux-gnu-gcc", "libc6-dev-arm64-cross"),
    "emulated-avx512": ("cc", "libsimde-dev and AVX2", "-mavx2", "-include", "simde/simde-common.h"),
    "sanitised": ("clang", "libclang-rt-dev", "-fsanitize=address,undefined"),
}
EMULATORS = {"armv7": "qemu-arm", "aarch64": "qemu-aarch64"}


@cache
def launcher(target):
    """What must stand before a program of this target on a command line."""
    if target in COMPILERS:
        need_compiler(*COMPILERS[target])
    return [need_program(EMULATORS[target])] if target in EMULATORS else []


def mission_sized(path, classes):
    """As large as a trained model with 120 bands, context, novelty and two sweeps."""
    network = random_network(120, classes, 32, (128, 100, 76), (2, 6), density=0.3, block=4, temperature=1.5)
    whitening = Layer(np.tril(np.full((32, 32), 0.1)) @ np.eye(32, 96, 32), np.zeros(32))
    head = replace(network.novelty, whitening=whitening, centres=np.ones((classes, 32)))
    path.write_bytes(packed(replace(network, novelty=head)).image)
    return path


@pytest.fixture(scope="module")
def mission_model(tmp_path_factory):
    path = mission_sized(tmp_path_factory.mktemp("mission") / "model.orb", 17)
    assert Model.load(path).weights > 120 * 32 + 1_000 + 9_000
    return path


@pytest.mark.parametrize("target", ["sanitised", "emulated-avx512", "armv7", "aarch64"])
def test_the_c_tests_pass(target):
    done = subprocess.run(
        [*launcher(target), build(target, "test_core"), SAMPLES / "model-v1.orb"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert {"emulated-avx512": "avx512", "sanitised": ""}.get(target, "neon") in done.stdout


@pytest.mark.parametrize("target", [*TARGETS, "emulated-avx512"])
@pytest.mark.parametrize(
    ("interleave", "dtype", "factor", "downlink", "block"),
    [
        ("bil", "f4", "triplet", 10**6, 1),
        ("bip", "<u2", "triplet", 900, 4),
        ("bil", "<u2", "triplet", 10**6, 4),
        ("bsq", ">i2", "alternative", 10**6, 1),
    ],
)
def test_every_processor_and_kernel_set_makes_the_same_product(
    tmp_path, target, interleave, dtype, factor, downlink, block
):
    model, cube = (
        random_model(factor=factor, temperature=1.7, nodata=0, block=block),
        awkward(patchy_cube(21, 131)),
    )
    if dtype != "f4":
        cube = np.nan_to_num(cube).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    header = write_envi(tmp_path / "capture.raw", cube, interleave, MAP_INFO + "target = Trondheim\n")
    (tmp_path / "model.orb").write_bytes(model.image)
    write_product(model, Capture.open(header), tmp_path / "expected", downlink=downlink, threads=2)
    for isa, memory in (("", 2**22), ("", 70_000), ("", 90_000), ("scalar", 100_000)):
        out = tmp_path / f"{isa}{memory}"
        command = [
            *launcher(target),
            build(target),
            "model.orb",
            "capture.raw",
            header,
            out,
            str(memory),
            str(downlink),
        ]
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"ORBAYES_ISA": isa}, check=True)
        assert out.read_bytes() == (tmp_path / "expected").read_bytes()


@pytest.mark.parametrize(
    ("model", "memory", "cause"),
    [("capture.bil", "4000000", "another kind of file"), ("model-v1.orb", "999", "smallest that works")],
)
def test_the_example_refuses_with_a_cause_and_leaves_nothing(tmp_path, model, memory, cause):
    command = [build("native"), model, "capture.bil", "capture.hdr", tmp_path / "out", memory]
    done = subprocess.run(command, cwd=SAMPLES, capture_output=True, text=True)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert cause in done.stderr


@pytest.mark.parametrize("target", TARGETS)
def test_the_library_needs_no_allocator_no_libm_and_no_mutable_global(target):
    launcher(target)
    listing = subprocess.check_output(["nm", "--portability", build(target, "liborbayes.a")], text=True)
    symbols = [line.split()[:2] for line in listing.splitlines() if not line.endswith(":")]
    # Names with two underscores are the compiler's own: integer division and processor detection.
    foreign = {
        name for name, kind in symbols if kind == "U" and not name.startswith(("orb_", "__", "_GLOBAL"))
    }
    assert {"memcpy"} <= foreign <= {"memcpy", "memmove", "memset", "memcmp", "strlen"}
    # A kernel set is a constant table, which position-independent code keeps with relocated data.
    assert {name for name, kind in symbols if kind in "BbCDd" and not name.startswith((".", "$"))} <= {
        "kernel_set"
    }


@pytest.mark.parametrize("target", TARGETS)
def test_the_stack_is_bounded_as_documented(target):
    launcher(target)
    need_compiler("cc", "GCC's call graph", "-fcallgraph-info=su")
    assert 500 < worst_stack(target)[0] <= 4096


@pytest.mark.parametrize("parser", SEEDS)
def test_a_parser_survives_a_short_round_of_fuzzing(parser):
    launcher("sanitised")
    assert "DONE" in fuzz(parser, "-runs=5000")


def test_armv7_takes_at_most_10000_instructions_a_pixel(mission_model):
    launcher("armv7")
    stages = by_stage(instructions_a_pixel(mission_model, patchy_cube(bands=120), rows=200))
    assert 2_000 < stages.total() <= 10_000
    *_, rest = stages.values()
    assert rest < 0.05 * stages.total()


@pytest.mark.parametrize(("classes", "kibibytes"), [(17, 256), (3, 128)])
def test_a_small_arena_gives_the_same_product(tmp_path, classes, kibibytes):
    need_program("time")
    model = mission_sized(tmp_path / "model.orb", classes)
    header = write_capture(tmp_path / "capture.bil", patchy_cube(bands=120), 40)
    tight, roomy = (cost_of("C", model, header, size * 1024) for size in (kibibytes, 4096))
    assert tight.product == roomy.product


def test_the_map_coder_beats_zstd_and_png_on_real_maps():
    if not (REFERENCE_DATA / "hypso").exists():
        lacking("the HYPSO maps are not here")
    maps = hypso_maps()[::9, :300]
    ours, *peers = (sum(map(coder, maps)) for coder in CODERS.values())
    assert ours < min(peers)


@pytest.mark.parametrize(("program", "most_mib"), [("C", 8), ("Python", 48)])
def test_memory_is_small_and_does_not_grow_with_height(tmp_path, mission_model, program, most_mib):
    need_program("time")
    short = write_capture(tmp_path / "short.bil", patchy_cube(bands=120), 96)
    tall = write_capture(tmp_path / "tall.bil", patchy_cube(bands=120), 956)
    roomy, tight = (
        cost_of(program, mission_model, tall, 4 * 2**20),
        cost_of(program, mission_model, tall, 2**19),
    )
    assert roomy.product == tight.product
    assert roomy.peak_mib <= min(most_mib, cost_of(program, mission_model, short, 4 * 2**20).peak_mib + 1)


@pytest.mark.parametrize("target", [*TARGETS, "sanitised"])
def test_every_processor_corrects_a_capture_to_the_same_bits(tmp_path, target):
    model, cube = (
        skies.correcting_model(),
        skies.clouded(skies.striped(skies.recoloured(skies.rippled(skies.ground(1)))), 12),
    )
    cube[..., 5] = 0
    shifted = ", ".join(map(str, skies.WAVELENGTHS + 1))
    header = write_envi(tmp_path / "capture.raw", cube.astype("<u2"), extra=f"wavelength = {{{shifted}}}\n")
    (tmp_path / "model.orb").write_bytes(model.image)
    findings = write_product(model, Capture.open(header), tmp_path / "expected").findings
    assert (findings.verdict, findings.resampled, findings.destriped) == ("ambiguous", True, True)
    command = [*launcher(target), build(target), "model.orb", "capture.raw", header, "found", "131072"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert (tmp_path / "found").read_bytes() == (tmp_path / "expected").read_bytes()
