"""From a capture to a downlink product, in memory that does not grow with the capture's height."""

import os
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from orbayes.flight.core._native import ffi, lib
from orbayes.flight.core.calls import DEFAULT_MEMORY, check, check_memory, file_storage, isa_name, new_arena
from orbayes.flight.core.capture import Capture
from orbayes.flight.core.findings import Findings
from orbayes.flight.core.inference import as_capture, fill_maps
from orbayes.flight.core.model import Model
from orbayes.flight.core.patches import Patch, placed_patch
from orbayes.flight.core.product import MAX_PRODUCT_BYTES, Product, read_product
from orbayes.flight.core.raw import RAW_SUFFIX, read_raw
from orbayes.flight.core.sensor import Correction
from orbayes.shared.errors import BudgetError, NewerFormatError, OrbayesError
from orbayes.shared.files import check_not_inputs, whole_file

DEFAULT_SPECTRA = 64
MAX_SPECTRA: int = lib.ORB_MAX_SPECTRA
_BYTES_A_PIXEL = {"labels": 1, "confidence": 4, "novelty": 4}
_GEO_POINTS = re.compile(rb"^geo points = (\{[^}]*)?.*\n", re.MULTILINE)
SCRATCH_BYTES_A_PIXEL = sum(_BYTES_A_PIXEL.values())


@dataclass(frozen=True)
class ProductSummary:
    """What went into a product, and what it cost.

    Attributes
    ----------
    map_scale
        Pixels on the side of a map cell: 1 is exact, and 0 means that no map fitted.
    shares
        Of the pixels that have data, for each class.
    novel_share
        Of the pixels that have data, those above `unknown_above`, or else above the model's threshold for
        1% false alarms. None if the model scores no novelty.
    unknown_share
        Of the pixels that have data, those that got no class.
    findings
        What the first pass found in the capture, and what was done about it.
    """

    bytes: int
    pixels: int
    seconds: float
    arena_bytes: int
    isa: str
    map_scale: int
    shares: tuple[float, ...]
    novel_share: float | None
    unknown_share: float
    findings: Findings


def write_product(
    model: Model,
    capture: Capture | ArrayLike,
    out: str | os.PathLike[str],
    *,
    downlink: int | None = None,
    memory: int = DEFAULT_MEMORY,
    threads: int = 1,
    unknown_above: float | None = None,
    correction: Correction | bool = True,
    spectra: int = DEFAULT_SPECTRA,
    store_projection: bool = True,
    overwrite: bool = False,
) -> ProductSummary:
    """Classify a capture and write the most valuable product that fits in `downlink` bytes.

    While it works, it needs nine bytes a pixel of storage beside `out`.

    Parameters
    ----------
    model, capture, memory, threads, unknown_above, correction
        As for `classify`.
    out, overwrite
        The product's path, and whether to replace a file there.
    downlink
        The most bytes that the file may have. By default only the format limits it.
    spectra
        The capture is cut into at most so many cells, and each sends its least sure pixel's spectrum.
    store_projection
        Whether to store the projection beside `out`, at two bytes a component, to save time when `memory`
        holds only narrow windows of a BIL or BSQ file.

    Raises
    ------
    BudgetError, BandMismatchError, OutputExistsError
        If `memory` or `downlink` is too small, the capture lacks the model's bands, or `out` exists.
    """
    capture, out = as_capture(capture), Path(out)
    if not 0 <= spectra <= MAX_SPECTRA:
        raise OrbayesError(f"Cannot send {spectra} spectra. Choose 0 to {MAX_SPECTRA}.")
    check_not_inputs([out], [*model.files, *capture.files])
    with (
        whole_file(out, overwrite=overwrite) as draft,
        classified(
            model,
            capture,
            out.parent,
            downlink=downlink,
            memory=memory,
            threads=threads,
            unknown_above=unknown_above,
            correction=correction,
            store_projection=store_projection,
        ) as maps,
    ):
        draft.write_bytes(content := maps.product(spectra))
        return maps.summary(Product(content, str(out)))


@dataclass(frozen=True)
class Maps:
    """A capture's labels, confidence and novelty, while they wait in scratch files. See `classified`."""

    _source: Any
    _capture: Capture
    _folder: Path
    _budget: int
    _seconds: float
    _arena_bytes: int

    def product(self, spectra: int = DEFAULT_SPECTRA, leave_out: Collection[str] = ()) -> bytes:
        """`leave_out` may name ``"map"``, ``"quicklook"``, ``"confidence"`` and ``"novelty"``."""
        source, written = self._source, ffi.new("uint32_t *")
        source.spectra = spectra
        source.leave_out = sum(getattr(lib, f"ORB_PART_{part.upper()}") for part in set(leave_out))
        size = lib.orb_product_arena_bytes(source)
        with (
            tempfile.TemporaryFile(dir=self._folder) as file,
            file_storage(file, self._folder, self._budget) as storage,
        ):
            check(lib.orb_product_write(source, storage, written, new_arena(size), size), "write the product")
            return file.read(written[0])

    def patches(self, label: int) -> tuple[Patch, ...]:
        """The largest and surest of any label, whatever the product has room for."""
        (height, width, _), best = self._capture.shape, ffi.new("orb_patches *")
        size = lib.orb_patches_arena_bytes(width)
        status = lib.orb_find_patches(self._source.maps, height, width, label, best, new_arena(size), size)
        check(status, "find patches")
        found = np.frombuffer(ffi.buffer(best.patches), np.uint32).reshape(lib.ORB_MAX_PATCHES, -1)
        return tuple(placed_patch(label, each, self._capture.places) for each in found[: best.count].tolist())

    def summary(self, product: Product) -> ProductSummary:
        pixels = product.shape[0] * product.shape[1]
        with_data = max(pixels - product.no_data_count, 1)
        return ProductSummary(
            bytes=sum(product.section_bytes.values()),
            pixels=pixels,
            seconds=self._seconds,
            arena_bytes=max(self._arena_bytes, lib.orb_product_arena_bytes(self._source)),
            isa=isa_name(self._source.options.isa),
            map_scale=product.map_scale,
            shares=tuple(count / with_data for count in product.counts),
            novel_share=None if product.novel_count is None else product.novel_count / with_data,
            unknown_share=product.unknown_count / with_data,
            findings=product.findings,
        )


@contextmanager
def classified(
    model: Model,
    capture: Capture,
    folder: Path,
    *,
    downlink: int | None = None,
    memory: int = DEFAULT_MEMORY,
    threads: int = 1,
    unknown_above: float | None = None,
    correction: Correction | bool = True,
    store_projection: bool = True,
) -> Iterator[Maps]:
    """Classify into scratch files in `folder`, so that one product can decide what another is to hold."""
    if capture.shape[0] * capture.shape[1] >= 2**32:
        raise OrbayesError(f"{capture.name} has more pixels than a product holds (2^32 - 1). Split it.")
    options = model._options(None, novelty=model.has_novelty, unknown_above=unknown_above)
    if not options.c.mark_unknown:
        options.c.novel_above = lib.orb_default_options(model._c).novel_above
    budget = MAX_PRODUCT_BYTES if downlink is None else min(downlink, MAX_PRODUCT_BYTES)
    # The grid stands for the points, of which there may be thousands.
    lines = _GEO_POINTS.sub(b"", capture.georeferencing) if capture.places else capture.georeferencing
    texts = ((text or "").encode()[: lib.ORB_MAX_TEXT] for text in (capture.time, capture.target))
    grid = capture.places._to_bytes() if capture.places else b""
    place, places, time, target = ((ffi.from_buffer("uint8_t[]", b), len(b)) for b in (lines, grid, *texts))

    with ExitStack() as stack:
        opened = stack.enter_context(capture._opened())
        maps = ffi.new("orb_maps *", {name: _scratch_file(stack, folder) for name in _BYTES_A_PIXEL})
        scratch = _scratch_file(stack, folder) if store_projection else None
        source = ffi.new(
            "orb_product_source *", (model._c, options.c, opened, maps, place, 0, (time, target), places)
        )
        if budget < (least := lib.orb_product_least_bytes(source)):
            raise BudgetError(
                f"A downlink budget of {budget:,} bytes is too small for even the class shares of "
                f"{capture.name}.\n"
                f"The smallest that works is {least} bytes: pass --downlink {least}B or more."
            )
        needed = max(model._arena_range(options, opened)[0], lib.orb_product_arena_bytes(source))
        check_memory(memory, needed, f"make a product of {capture.name}")
        seconds, arena_bytes, _ = fill_maps(
            model, options, capture, opened, correction, maps, memory, threads, scratch
        )
        yield Maps(source, capture, folder, budget, seconds, arena_bytes)


def _scratch_file(stack: ExitStack, folder: Path) -> Any:
    """An `orb_storage` in a file without a name, so that not even a power cut leaves it behind."""
    scratch = stack.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
    return stack.enter_context(file_storage(scratch, folder))[0]


def damage_in(name: str, content: bytes | Path) -> str:
    """What the checks within a product or raw data find wrong. They reach back to the file's making."""
    try:
        if not name.endswith(RAW_SUFFIX):
            read_product(content)
        elif read_raw(content).version is None:  # a bare stream has no check
            return "Its footer is missing."
    except OrbayesError as error:
        return "" if isinstance(error, NewerFormatError) else str(error)
    return ""
