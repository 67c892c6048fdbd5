"""CCSDS 123 against libaec and zstd, and its memory on a whole capture: ``python -m benchmarks.raw``.

Each peer gets the order of samples, and libaec the block size, that makes its output smallest.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import TypeVar

import imagecodecs
import numpy as np
import zstandard
from numpy.typing import NDArray

from benchmarks.core.subjects import BANDS, ROWS, indian_pines, write_capture
from benchmarks.reference_data import REFERENCE_DATA
from orbayes.flight import Capture, read_raw, write_raw
from orbayes.ground.scenes import open_scene

ORDERS = {"BIP": (0, 1, 2), "BIL": (0, 2, 1), "BSQ": (2, 0, 1)}
Result = TypeVar("Result")
Row = tuple[str, int, float, float]  # the codec, its bytes, and CPU seconds to encode and to decode


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def enmap_tiles() -> list[NDArray[np.int16]]:
    """The tiles hold the product's 16-bit counts as floats, which would be unfair to the peers."""
    tiles = []
    for path in sorted((REFERENCE_DATA / "enmap_potsdam" / "images").glob("*.tif")):
        with open_scene(path) as scene:
            tiles.append(scene.read().astype(np.int16))
            assert (tiles[-1] == scene.read()).all()
    return tiles


def ours(cubes: list[NDArray], error: int, folder: Path) -> Row:
    """Whole files, with their description and checksum."""
    paths = {folder / f"{index}.ccsds123": cube for index, cube in enumerate(cubes)}
    write = partial(write_raw, error=error, overwrite=True)
    size, encoding = timed(lambda: sum(write(Capture.from_array(c), path).bytes for path, c in paths.items()))
    decoded, decoding = timed(lambda: [read_raw(path).cube for path in paths])
    assert max(np.abs(a.astype(int) - b).max() for a, b in zip(decoded, cubes, strict=True)) <= error
    return f"CCSDS 123, {f'error {error}' if error else 'lossless'}", size, encoding, decoding


def peer(name: str, arrays: list[NDArray], encode: Callable, decode: Callable) -> Row:
    coded, encoding = timed(lambda: [encode(array.tobytes()) for array in arrays])
    decoded, decoding = timed(lambda: [decode(a, b.nbytes) for a, b in zip(coded, arrays, strict=True)])
    assert all(bytes(a[: b.nbytes]) == b.tobytes() for a, b in zip(decoded, arrays, strict=True))
    return name, sum(map(len, coded)), encoding, decoding


def libaec(cubes: list[NDArray]) -> Iterator[Row]:
    flags = (
        imagecodecs.AEC.FLAG.DATA_PREPROCESS | (cubes[0].dtype.kind == "i") * imagecodecs.AEC.FLAG.DATA_SIGNED
    )
    for (order, axes), block in product(ORDERS.items(), (8, 16, 32, 64)):
        options = {"bitspersample": 16, "flags": flags, "blocksize": block, "rsi": 4096}
        yield peer(
            f"libaec, {order}, blocks of {block}",
            [np.ascontiguousarray(cube.transpose(axes)) for cube in cubes],
            lambda data, options=options: imagecodecs.aec_encode(data, **options, out=2 * len(data)),
            lambda data, size, options=options: imagecodecs.aec_decode(data, **options, out=size + 2**20),
        )


def zstd(cubes: list[NDArray]) -> Iterator[Row]:
    for order, axes in ORDERS.items():
        arrays = [np.ascontiguousarray(cube.transpose(axes)) for cube in cubes]
        encode = zstandard.ZstdCompressor(level=19).compress
        yield peer(f"zstd -19, {order}", arrays, encode, zstandard.decompress)


def peak_mib(header: Path) -> float:
    """Of a Python process that compresses a capture, measured from outside."""
    script = "import sys; from orbayes.flight import *; write_raw(Capture.open(sys.argv[1]), sys.argv[2])"
    command = ["time", "-f", "%M", sys.executable, "-c", script, header, header.with_suffix(".ccsds123")]
    return int(subprocess.run(command, capture_output=True, check=True).stderr) / 1024


def main() -> None:
    print("| Scene | Codec | Bits a sample | Encoding, MB/s | Decoding, MB/s |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for scene, cubes in (("Indian Pines", [indian_pines(200)]), ("EnMAP", enmap_tiles())):
            samples = sum(cube.size for cube in cubes)
            peers = [min(tried(cubes), key=lambda row: row[1]) for tried in (libaec, zstd)]
            for codec, size, *seconds in (ours(cubes, 0, folder), *peers, ours(cubes, 4, folder)):
                speeds = " | ".join(f"{2 * samples / 1e6 / each:,.1f}" for each in seconds)
                print(f"| {scene} | {codec} | {8 * size / samples:.2f} | {speeds} |")
        header = write_capture(folder / "capture.bil", indian_pines(BANDS), ROWS)
        size = header.with_suffix(".bil").stat().st_size
        print(f"\nA capture of {size / 1e6:.0f} MB is compressed in {peak_mib(header):.1f} MiB of RSS.")


if __name__ == "__main__":
    main()
