"""A model as a compressed difference from a base, which may be empty.

Runs say where in the base each stretch of the model lies, and the bytes of the model are sent less those
of the base. What has not changed becomes zeros, and a weight that moved a little becomes a small number.
"""

import lzma
import struct

import numpy as np
from numpy.typing import NDArray

from orbayes.shared.errors import OrbayesError

_FILTER = {"id": lzma.FILTER_LZMA2, "dict_size": 2**18}
_COUNT = struct.Struct("<I")
_RUN = struct.Struct("<Ii")  # length in bytes, and the base's offset less the model's
_BLOCK = 16  # bytes; runs begin on multiples of it
_RUN_COST = 6  # about the compressed size of a run, in bytes
_MOST_COMPARISONS = 2**26  # of bytes, over all the shifts that are tried

Bytes = NDArray[np.uint8]


def make_difference(model: bytes, base: bytes = b"") -> bytes:
    new, old = np.frombuffer(model, np.uint8), np.frombuffer(base, np.uint8)
    runs = _best_runs(new, old) if min(len(new), len(old)) >= _BLOCK else [(len(new), 0)]
    table = _COUNT.pack(len(runs)) + b"".join(_RUN.pack(*run) for run in runs)
    plain = table + (new - _predict(old, runs)).tobytes()
    # The decoder needs none of these settings: the stream states them.
    settings = [{"lc": 3, "lp": 0, "pb": 0}, {"lc": 0, "lp": 1, "pb": 1}, {"lc": 2, "lp": 1, "pb": 1}]
    return min((lzma.compress(plain, lzma.FORMAT_RAW, filters=[_FILTER | s]) for s in settings), key=len)


def apply_difference(difference: bytes, base: bytes, size: int) -> bytes:
    """The model of `size` bytes that `make_difference` was given. Never unpacks more than it could need."""
    try:
        unpacker = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[_FILTER])
        plain = unpacker.decompress(difference, _COUNT.size + (size // _BLOCK + 1) * _RUN.size + size)
        end = _COUNT.size + _COUNT.unpack_from(plain)[0] * _RUN.size
        runs = list(_RUN.iter_unpack(plain[_COUNT.size : end]))
    except (lzma.LZMAError, struct.error) as error:
        raise OrbayesError(f"The upload cannot be unpacked ({error}). Sign the model again.") from error
    if not len(plain) - end == sum(length for length, _ in runs) == size:
        raise OrbayesError(f"The upload does not unpack to the {size:,} bytes it states. Sign it again.")
    return (np.frombuffer(plain, np.uint8)[end:] + _predict(np.frombuffer(base, np.uint8), runs)).tobytes()


def _predict(base: Bytes, runs: list[tuple[int, int]]) -> Bytes:
    """The base laid out as the runs say, with zeros wherever they point outside it."""
    prediction = np.zeros(sum(length for length, _ in runs), np.uint8)
    start = 0
    for length, shift in runs:
        first, last = max(start + shift, 0), min(start + shift + length, len(base))
        if first < last:
            prediction[first - shift : last - shift] = base[first:last]
        start += length
    return prediction


def _likely_shifts(new: Bytes, old: Bytes) -> list[int]:
    """The commonest distances between eight bytes of the model and their only match in the base."""
    new_words, old_words = (np.ndarray(len(data) - 7, "<u8", data, strides=(1,)) for data in (new, old))
    words, places, counts = np.unique(old_words, return_index=True, return_counts=True)
    found = np.searchsorted(words, new_words).clip(max=len(words) - 1)
    matched = np.flatnonzero((words[found] == new_words) & (counts[found] == 1))
    shifts, votes = np.unique(places[found[matched]] - matched, return_counts=True)
    commonest = shifts[np.argsort(-votes, kind="stable")[: max(_MOST_COMPARISONS // len(new), 16)]]
    past_the_base = len(old)
    return list(dict.fromkeys([0, len(old) - len(new), past_the_base, *commonest.tolist()]))


def _best_runs(new: Bytes, old: Bytes) -> list[tuple[int, int]]:
    """The runs that leave the fewest changed bytes, by the Viterbi algorithm over blocks."""
    shifts = _likely_shifts(new, old)
    starts = np.arange(0, len(new), _BLOCK)
    changed = np.stack(
        [np.add.reduceat(new != _predict(old, [(len(new), s)]), starts, dtype=np.uint8) for s in shifts], 1
    )
    cost = np.zeros(len(shifts), np.int64)
    switched = np.empty(changed.shape, bool)
    best_before = np.empty(len(starts), int)
    for block, costs in enumerate(changed):
        best_before[block] = cost.argmin()
        switching = cost[best_before[block]] + _RUN_COST
        switched[block] = cost > switching
        cost = np.minimum(cost, switching) + costs
    runs, end, choice = [], len(new), cost.argmin()
    for block in reversed(range(len(starts))):
        if switched[block, choice] or block == 0:
            runs.append((end - block * _BLOCK, shifts[choice]))
            end, choice = block * _BLOCK, best_before[block]
    return runs[::-1]
