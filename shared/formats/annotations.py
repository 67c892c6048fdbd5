"""The parts of model images and products that the core carries without reading: deflated JSON."""

import json
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from typing import Any

from orbayes.shared.errors import FileFormatError, OrbayesError
from orbayes.shared.formats.description import Band, LandClass
from orbayes.shared.sparsity import LayerSize, Sparsity

Thresholds = tuple[tuple[float, float], ...]
Trace = tuple[int, ...]  # the least hashes of the pixels of one training or update; empty if unknown

_LARGEST_TEXT = 2**20
_RAW_DEFLATE = -15


def encode_legend(classes: Sequence[LandClass]) -> bytes:
    return _deflate([[int(c.id) for c in classes], [c.name for c in classes], [c.colour for c in classes]])


def decode_legend(legend: bytes, count: int, name: str) -> tuple[LandClass, ...]:
    with _reading(name, "legend"):
        classes = tuple(LandClass(*row) for row in zip(*_inflate(legend), strict=True))
        if len(classes) != count or not all(map(_is_sound, classes)):
            raise ValueError
        return classes


def encode_notes(
    thresholds: Thresholds, sparsity: Sparsity, traces: Sequence[Trace] = (), bands: Sequence[Band] = ()
) -> bytes:
    pairs = [[float(a), float(b)] for a, b in thresholds]
    learnt, updates = {"learnt": traces[0]} if traces else {}, {"updates": traces[1:]} if traces[1:] else {}
    names = {"bands": {"name": [band.name for band in bands]}} if any(band.name for band in bands) else {}
    content = {**names, "thresholds": pairs, **learnt, "sparsity": astuple(sparsity), **updates}
    return _deflate(content, b'"sparsity"')


def decode_notes(notes: bytes, band_count: int, name: str) -> tuple[tuple[Band, ...], Thresholds]:
    """The bands are listed by column: all of a model image of version 1, and since then only their names."""
    with _reading(name, "band table"):
        content = _inflate(notes)
        columns = content.get("bands", {}).items()
        bands = tuple(Band(**{key: values[i] for key, values in columns}) for i in range(band_count))
        return bands, tuple((float(rate), float(score)) for rate, score in content["thresholds"])


def decode_sparsity(notes: bytes, name: str) -> Sparsity:
    """Empty for a model image of version 1."""
    with _reading(name, "table of layers"):
        layers, teacher = _inflate(notes).get("sparsity", ((), None))
        sizes = (LayerSize(str(title), int(a), int(b), int(c) if c else None) for title, a, b, c in layers)
        return Sparsity(tuple(sizes), int(teacher) if teacher else None)


def decode_traces(notes: bytes, name: str) -> tuple[Trace, ...]:
    """That of training, then that of each update."""
    with _reading(name, "trace of learnt pixels"):
        content = _inflate(notes)
        traces = content.get("learnt", ()), *content.get("updates", ())
        return tuple(tuple(sorted(int(each) % 2**32 for each in trace)) for trace in traces)


def _is_sound(land_class: LandClass) -> bool:
    is_colour = re.fullmatch("#[0-9a-fA-F]{6}", land_class.colour)
    return isinstance(land_class.id, int) and isinstance(land_class.name, str) and bool(is_colour)


def _deflate(content: object, changing: bytes = b"") -> bytes:
    """The text from `changing` on is compressed apart, so that an update leaves the bytes before it alone."""
    text = json.dumps(content, separators=(",", ":")).encode()
    if len(text) > _LARGEST_TEXT:
        raise OrbayesError(f"Class names take more than {_LARGEST_TEXT:,} bytes. Shorten them.")
    stable, *rest = text.rpartition(changing) if changing else (b"", text)
    packer = zlib.compressobj(9, zlib.DEFLATED, _RAW_DEFLATE)
    head = packer.compress(stable) + packer.flush(zlib.Z_BLOCK)
    return head + packer.compress(b"".join(rest)) + packer.flush()


def _inflate(deflated: bytes) -> Any:
    return json.loads(zlib.decompressobj(_RAW_DEFLATE).decompress(deflated, _LARGEST_TEXT))


@contextmanager
def _reading(name: str, part: str) -> Iterator[None]:
    try:
        yield
    except (
        zlib.error,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
        OverflowError,
    ) as error:
        raise FileFormatError(f"{name} is damaged: its {part} cannot be read. Get a fresh copy.") from error
