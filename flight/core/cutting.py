"""A product with parts left out, which is decided only once its class shares are known."""

import struct
import zlib

from orbayes.flight.core.product import read_product

_HEADER = struct.Struct("<4sIII")  # magic, version, size, checksum
_SECTION = struct.Struct("<4sI")


def cut_product(content: bytes, *, keep_map: bool, spectra: int = 0) -> bytes:
    """A product without its confidence and novelty, and with at most its `spectra` least sure pixels."""
    sent = read_product(content)._c.spectra
    spare_bytes = (sent.count - spectra) * (sent.records.size // sent.count) if sent.count > spectra else 0
    left_out = {
        b"CONF",
        b"NOVL",
        *([] if keep_map else [b"CLAS", b"rare"]),
        *([] if spectra else [b"SPEC", b"look"]),
    }
    sections, offset = bytearray(), _HEADER.size
    while offset < len(content):
        tag, size = _SECTION.unpack_from(content, offset)
        start, offset = offset + _SECTION.size, offset + _SECTION.size + size
        if tag not in left_out:
            payload = content[start : offset - (spare_bytes if tag == b"SPEC" else 0)]
            sections += _SECTION.pack(tag, len(payload)) + payload
    magic, version, _, _ = _HEADER.unpack_from(content)
    return _HEADER.pack(magic, version, _HEADER.size + len(sections), zlib.crc32(sections)) + sections
