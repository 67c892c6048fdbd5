"""What a capture's header says, without a look at its pixels."""

from pathlib import Path

import numpy as np

from orbayes.flight.core._native import ffi, lib
from orbayes.flight.core.capture import SAMPLE_TYPES, Capture, _check_npy_size, open_grouped
from orbayes.shared.formats import envi


def read_shape(files: envi.CaptureFiles) -> tuple[int, ...]:
    """Rows, columns and bands, or nothing if it is no cube. Raises `CaptureIncomplete` if it is cut short."""
    data = files.data[0]
    if data == files.path:
        _check_npy_size(data)
        shape = np.lib.format.open_memmap(data, mode="r").shape
        return shape if len(shape) == 3 else ()
    text = f"interleave = bip\n{envi.header_bytes(files.path).decode('latin-1')}".encode("latin-1")
    c, header = ffi.new("orb_capture *"), ffi.from_buffer("uint8_t[]", text)
    if lib.orb_envi_parse(c, (header, len(text)), ffi.new("char **")) != lib.ORB_OK:
        return ()
    sample_bytes = np.dtype(SAMPLE_TYPES[c.encoding.sample]).itemsize
    envi.check_size(data, c.offset + c.height * c.width * c.bands * sample_bytes, files.path.name)
    return c.height, c.width, c.bands


def open_in_little_memory(files: envi.CaptureFiles, scratch: Path) -> Capture:
    """As `open_grouped`, but an array of a type that the core cannot read is converted into `scratch`."""
    try:
        cube = np.lib.format.open_memmap(files.path, mode="r")
    except ValueError:  # it is no .npy file
        return open_grouped(files)
    if cube.ndim != 3 or cube.dtype.kind not in "uif" or cube.dtype.str[1:] in SAMPLE_TYPES:
        return open_grouped(files)
    with (converted := scratch / files.path.name).open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": cube.shape}
        )
        for row in range(len(cube)):  # each in a map of its own, because mapped pages count as memory
            file.write(np.lib.format.open_memmap(files.path, mode="r")[row].astype("<f4").tobytes())
    return Capture.open(converted)
