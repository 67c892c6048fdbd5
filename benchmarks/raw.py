"""CCSDS 123 against libaec and zstd, and its memory on a whole capture: ``python -m benchmarks.raw``.

Each peer gets the order of samples, and libaec the block size, that makes its output smallest. The codecs
then run in turns, and the best run of each counts.
"""

import os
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

from orbayes.flight import Capture, read_raw, write_raw
from orbayes.flight.core.ccsds123 import encoding, stream_settings
from orbayes.ground.scenes import open_scene
from rigs.instructions import emulate
from rigs.memory import peak_mib
from rigs.reference_data import REFERENCE_DATA
from rigs.subjects import BANDS, ROWS, build, indian_pines, write_capture

ORDERS = {"BIP": (0, 1, 2), "BIL": (0, 2, 1), "BSQ": (2, 0, 1)}
TURNS = 7
Result = TypeVar("Result")
Row = tuple[str, int, float, float]  # the codec, its bytes, and CPU seconds to encode and to decode
Codec = Callable[[], Row]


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


def stream(cube: NDArray, error: int = 0) -> bytes:
    with os.fdopen(os.memfd_create("stream"), "w+b") as file:
        with encoding(stream_settings(cube.shape, cube.dtype.kind == "i", 16, error), file) as encode:
            for row in cube:
                encode(row.T)
        file.seek(0)
        return file.read()


def streams(cubes: list[NDArray]) -> Row:
    """From memory to memory, as the peers work."""
    coded, encode = timed(lambda: [stream(cube) for cube in cubes])
    decoded, decode = timed(lambda: [read_raw(each).cube for each in coded])
    assert all((a == b).all() for a, b in zip(decoded, cubes, strict=True))
    return "CCSDS 123, lossless", sum(map(len, coded)), encode, decode


def files(cubes: list[NDArray], error: int, folder: Path) -> Row:
    """With their description and checksum, and synced to storage."""
    paths = {folder / f"{index}.ccsds123": cube for index, cube in enumerate(cubes)}
    write = partial(write_raw, error=error, overwrite=True)
    size, encode = timed(lambda: sum(write(Capture.from_array(c), path).bytes for path, c in paths.items()))
    decoded, decode = timed(lambda: [read_raw(path).cube for path in paths])
    assert max(np.abs(a.astype(int) - b).max() for a, b in zip(decoded, cubes, strict=True)) <= error
    return f"CCSDS 123, {f'error {error}' if error else 'lossless'}, whole files", size, encode, decode


def peer(name: str, arrays: list[NDArray], encode: Callable, decode: Callable) -> Row:
    originals = [array.tobytes() for array in arrays]
    coded, encode_seconds = timed(lambda: [encode(original) for original in originals])
    decoded, decode_seconds = timed(
        lambda: [decode(a, len(b)) for a, b in zip(coded, originals, strict=True)]
    )
    assert all(bytes(a[: len(b)]) == b for a, b in zip(decoded, originals, strict=True))
    return name, sum(map(len, coded)), encode_seconds, decode_seconds


def libaec(cubes: list[NDArray]) -> Iterator[Codec]:
    flags = (
        imagecodecs.AEC.FLAG.DATA_PREPROCESS | (cubes[0].dtype.kind == "i") * imagecodecs.AEC.FLAG.DATA_SIGNED
    )
    for (order, axes), block in product(ORDERS.items(), (8, 16, 32, 64)):
        options = {"bitspersample": 16, "flags": flags, "blocksize": block, "rsi": 4096}
        yield partial(
            peer,
            f"libaec, {order}, blocks of {block}",
            [cube.transpose(axes) for cube in cubes],
            lambda data, options=options: imagecodecs.aec_encode(data, **options, out=2 * len(data)),
            lambda data, size, options=options: imagecodecs.aec_decode(data, **options, out=size + 2**20),
        )


def zstd(cubes: list[NDArray]) -> Iterator[Row]:
    for order, axes in ORDERS.items():
        encode = zstandard.ZstdCompressor(level=19).compress
        yield peer(f"zstd -19, {order}", [c.transpose(axes) for c in cubes], encode, zstandard.decompress)


def in_turns(codecs: list[Codec]) -> Iterator[Row]:
    for runs in zip(*([codec() for codec in codecs] for _ in range(TURNS)), strict=True):
        names, sizes, encodings, decodings = zip(*runs, strict=True)
        yield names[0], sizes[0], min(encodings), min(decodings)


def armv7_instructions(cubes: list[NDArray], error: int) -> float:
    """For a sample, in the C encoder. Its bytes must be this machine's."""
    total = 0
    for cube in cubes:
        counts = (cube.astype(int) - np.iinfo(cube.dtype).min).astype(np.uint16)  # coded as signed ones are
        command = [build("armv7", "compress_raw"), *map(str, (*cube.shape, error))]
        coded, blocks = emulate(command, counts.transpose(0, 2, 1).astype("<i4").tobytes())
        assert coded == stream(counts, error)
        total += blocks[:, 1].sum()
    return total / sum(cube.size for cube in cubes)


def main() -> None:
    print("| Scene | Codec | Bits a sample | Encoding, MB/s | Times libaec | Decoding, MB/s |", end=" ")
    print("ARMv7 instructions a sample |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for scene, cubes in (("Indian Pines", [indian_pines(200)]), ("EnMAP", enmap_tiles())):
            samples = sum(cube.size for cube in cubes)
            ours = [partial(streams, cubes), *(partial(files, cubes, error, folder) for error in (0, 4))]
            rows = list(in_turns([*ours, min(libaec(cubes), key=lambda codec: codec()[1])]))
            libaec_seconds = rows[-1][2]
            rows.append(min(zstd(cubes), key=lambda row: row[1]))
            counted = {0: armv7_instructions(cubes, 0), 2: armv7_instructions(cubes, 4)}
            for index, (codec, size, encode, decode) in enumerate(rows):
                megabytes, arm = 2 * samples / 1e6, f"{counted[index]:,.0f}" if index in counted else ""
                ratio = libaec_seconds / encode
                speeds = f"{megabytes / encode:,.0f} | {ratio:.2f} | {megabytes / decode:,.0f}"
                print(f"| {scene} | {codec} | {8 * size / samples:.2f} | {speeds} | {arm} |")
        header = write_capture(folder / "capture.bil", indian_pines(BANDS), ROWS)
        size = header.with_suffix(".bil").stat().st_size
        print(f"\nA capture of {size / 1e6:.0f} MB is compressed in {peak_mib(header):.1f} MiB of RSS.")


if __name__ == "__main__":
    main()
