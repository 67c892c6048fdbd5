"""The sizes of the demo's map and model, each with whether it is within its limit."""

from pathlib import Path

import zstandard

from orbayes.flight import read_product


def map_size(demo: Path) -> tuple[str, bool]:
    product = read_product(demo / "mission" / "products" / "indian-pines.orbp")
    ours = product.section_bytes["map"]
    # Without its magic number, frame header or checksum, since our header is left out too.
    bare = zstandard.ZstdCompressionParameters.from_level(
        19, source_size=product.labels.size, format=zstandard.FORMAT_ZSTD1_MAGICLESS, write_content_size=False
    )
    theirs = len(zstandard.ZstdCompressor(compression_params=bare).compress(product.labels.tobytes())) - 2
    text = f"Map: {ours} bytes, {ours / theirs:.0%} of zstd -19's {theirs}"
    return text, product.map_scale == 1 and ours <= 0.7 * theirs


def model_size(demo: Path) -> tuple[str, bool]:
    size = (demo / "run" / "sparse.orb").stat().st_size
    return f"Model image: {size:,} bytes, {size / 2**10:.1f} of 64 KiB", size <= 64 * 2**10
