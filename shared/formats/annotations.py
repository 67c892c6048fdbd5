"""The parts of model images and products that the core carries without reading: deflated JSON."""

import json
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, astuple, dataclass
from typing import Any

from orbayes.shared.errors import FileFormatError, OrbayesError
from orbayes.shared.formats.description import Band, LandClass

Thresholds = tuple[tuple[float, float], ...]
Trace = tuple[int, ...]  # the least hashes of the pixels of one training or update; empty if unknown

_LARGEST_TEXT = 2**20
_RAW_DEFLATE = -15
_OF_DAMAGED_BYTES = (zlib.error, OSError, EOFError, RecursionError)
_OF_WRONG_CONTENT = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)


@dataclass(frozen=True)
class LayerSize:
    """A layer's live units and non-zero weights, and the weights that it had in the teacher."""

    name: str
    units: int
    weights: int
    teacher_weights: int | None = None

    @property
    def density(self) -> float | None:
        return self.weights / self.teacher_weights if self.teacher_weights else None

    def as_json(self) -> dict[str, Any]:
        return {**asdict(self), "density": self.density}


@dataclass(frozen=True)
class Notes:
    """Of its `bands`, a model image of version 1 keeps all here, and later ones only the names."""

    bands: tuple[Band, ...]
    thresholds: Thresholds
    layers: tuple[LayerSize, ...]  # none in version 1
    teacher_weights: int | None  # an imported network has no teacher
    traces: tuple[Trace, ...]  # that of training, then that of each update


def encode_legend(classes: Sequence[LandClass]) -> bytes:
    return _deflate([[int(c.id) for c in classes], [c.name for c in classes], [c.colour for c in classes]])


def decode_legend(legend: bytes, count: int, name: str) -> tuple[LandClass, ...]:
    with decoding(name, "legend"):
        classes = tuple(LandClass(*row) for row in zip(*_inflate(legend), strict=True))
        if len(classes) != count or not all(map(_is_sound, classes)):
            raise ValueError
        return classes


def encode_notes(notes: Notes) -> bytes:
    bands, traces, pairs = notes.bands, notes.traces, [[float(a), float(b)] for a, b in notes.thresholds]
    learnt, updates = {"learnt": traces[0]} if traces else {}, {"updates": traces[1:]} if traces[1:] else {}
    names = {"bands": {"name": [band.name for band in bands]}} if any(band.name for band in bands) else {}
    sparsity = [astuple(layer) for layer in notes.layers], notes.teacher_weights
    return _deflate({**names, "thresholds": pairs, **learnt, "sparsity": sparsity, **updates}, b'"sparsity"')


def decode_notes(notes: bytes, band_count: int, name: str) -> Notes:
    with decoding(name, "notes"):
        content = _inflate(notes)
        columns, (layers, teacher) = content.get("bands", {}).items(), content.get("sparsity", ((), None))
        traces = content.get("learnt", ()), *content.get("updates", ())
        return Notes(
            tuple(Band(**{key: values[i] for key, values in columns}) for i in range(band_count)),
            tuple((float(rate), float(score)) for rate, score in content["thresholds"]),
            tuple(LayerSize(str(title), int(a), int(b), int(c) if c else None) for title, a, b, c in layers),
            int(teacher) if teacher else None,
            tuple(tuple(sorted(int(each) % 2**32 for each in trace)) for trace in traces),
        )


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
def decoding(name: str, part: str) -> Iterator[None]:
    """Whatever nonsense under a right checksum can raise in the block is reported as damage to the file."""
    try:
        yield
    except _OF_DAMAGED_BYTES + _OF_WRONG_CONTENT as error:
        raise FileFormatError(f"{name} is damaged: its {part} cannot be read. Get a fresh copy.") from error
