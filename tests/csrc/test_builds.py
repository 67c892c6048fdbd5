"""The core as a library in someone else's CMake project, on bare metal and once installed."""

import shutil
import subprocess

import numpy as np
import pytest

from orbayes.flight import Capture, Model, measure, write_product
from rigs.subjects import ROOT, build
from tests import skies
from tests.captures import MAP_INFO, awkward, write_envi
from tests.csrc.test_library import COMPILERS, mission_sized
from tests.needs import SAMPLES, need_compiler, need_program
from tests.networks import patchy_cube, random_model


def run_on_cortex_m7(folder):
    need_compiler("arm-none-eabi-gcc", "libnewlib-arm-none-eabi", "--specs=rdimon.specs")
    board = [need_program("qemu-system-arm"), "-machine", "mps2-an500", "-nographic", "-monitor", "none"]
    command = [*board, "-semihosting", "-kernel", build("cortex-m7", "firmware.elf")]
    return subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300
    )


@pytest.mark.parametrize(
    "case", ["frozen sample", "awkward floats", "a dim capture with a dead band", "mission's width"]
)
def test_a_cortex_m7_makes_the_product_that_this_processor_does(tmp_path, case):
    model, capture = tmp_path / "model.orb", tmp_path / "capture.raw"
    if case == "frozen sample":
        for source, name in (
            ("model-v1.orb", model),
            ("capture.bil", capture),
            ("capture.hdr", "capture.hdr"),
        ):
            shutil.copy(SAMPLES / source, tmp_path / name)
    elif case == "awkward floats":
        model.write_bytes(random_model(temperature=1.7, nodata=0).image)
        write_envi(capture, awkward(patchy_cube(21, 131)), "bil", MAP_INFO)
    elif case == "a dim capture with a dead band":
        model.write_bytes(skies.correcting_model().image)
        cube = skies.clouded(skies.rippled(skies.under_sky(skies.ground(1))), 9)
        write_envi(capture, (cube * (np.arange(skies.BANDS) != 5)).astype("<u2"), "bil")
        assert measure(Model.load(model), Capture.open(capture)).findings.verdict == "corrected"
    else:
        mission_sized(model, 17)
        write_envi(capture, patchy_cube(6, 684, bands=120).astype("<u2"), "bil")
    write_product(Model.load(model), Capture.open(tmp_path / "capture.hdr"), tmp_path / "expected")
    done = run_on_cortex_m7(tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / "product.orbp").read_bytes() == (tmp_path / "expected").read_bytes()


def test_the_firmware_refuses_a_damaged_model(tmp_path):
    (tmp_path / "model.orb").write_bytes((SAMPLES / "model-v1.orb").read_bytes()[:-1] + b"?")
    done = run_on_cortex_m7(tmp_path)
    assert done.returncode == 1
    assert "Error: model.orb" in done.stdout + done.stderr


@pytest.mark.parametrize("flags", ["-O0", "-Os -marm -fPIC -fno-omit-frame-pointer"])
def test_the_armv7_assembly_finds_its_registers_under_a_users_flags(tmp_path, flags):
    need_compiler(*COMPILERS["armv7"])
    command = [COMPILERS["armv7"][0], *flags.split(), "-mcpu=cortex-a9", "-mfpu=neon", "-Iinclude", "-c"]
    subprocess.run([*command, "src/kernels/neon.c", "-o", tmp_path / "neon.o"], cwd=ROOT / "csrc", check=True)


def test_an_installed_library_is_found_by_another_project(tmp_path):
    built, prefix = build("native").parent, tmp_path / "prefix"
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(user C)\nfind_package(orbayes REQUIRED)\n"
        f"add_executable(user {SAMPLES.parents[1]}/csrc/example/classify.c)\n"
        "target_link_libraries(user orbayes::posix)\n"
    )
    for command in (
        ["cmake", "--install", built, "--prefix", prefix],
        ["cmake", "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}"],
        ["cmake", "--build", "build"],
        ["build/user", *(SAMPLES / name for name in ("model-v1.orb", "capture.bil", "capture.hdr")), "out"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "out").read_bytes().startswith(b"ORBP")
