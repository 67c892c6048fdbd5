"""One file on its way out. It is read a segment at a time, so its size does not matter."""

import errno
import hashlib
import os
from collections import deque
from dataclasses import replace
from typing import Any

from spacepackets.cfdp import TransmissionMode
from spacepackets.cfdp.pdu import (
    AckPdu,
    EofPdu,
    FileDataParams,
    FileDataPdu,
    MetadataParams,
    MetadataPdu,
    NakPdu,
)
from spacepackets.cfdp.pdu.file_data import get_max_file_seg_len_for_max_packet_len_and_pdu_cfg

from orbayes.shared.link.cfdp.checksums import WORD_BYTES, extend_checksum
from orbayes.shared.link.cfdp.outcomes import Content, open_content
from orbayes.shared.link.cfdp.pdus import CRC_BYTES, Route
from orbayes.shared.link.cfdp.ranges import ByteRanges
from orbayes.shared.link.cfdp.timers import Clock, Timer
from orbayes.shared.link.cfdp.unfinished import Bookmark
from orbayes.shared.link.frames import RADIO_DATA_BYTES

_SILENT_TIMEOUTS = 3
_SILENT_SECONDS = 8.0  # before an acknowledged EOF is repeated. It doubles each time
_MOST_DOUBLINGS = 6
_MOST_REQUESTS = 4096
_FINGERPRINT_BYTES = 2**16  # at each end of the file; hashing all of a large one would hold up the link


class OutgoingFile:
    """Carries on from `resume` if that is a bookmark in the same file, and else has the number `transaction`.

    Raises `OSError` if it cannot read.
    """

    def __init__(
        self,
        name: str,
        content: Content,
        route: Route,
        clock: Clock,
        transaction: int,
        resume: Bookmark | None = None,
        mode: TransmissionMode = TransmissionMode.ACKNOWLEDGED,
    ) -> None:
        self._file = open_content(content)
        self._size, self._checksum = self._file.seek(0, os.SEEK_END), route.checksum
        fresh = Bookmark(name, self._fingerprint(), transaction)
        self.bookmark = resume if resume and resume.fingerprint == fresh.fingerprint else fresh
        self._header = route.header(self.bookmark.transaction, self._size, mode)
        room = get_max_file_seg_len_for_max_packet_len_and_pdu_cfg(self._header, RADIO_DATA_BYTES - CRC_BYTES)
        self._segment_bytes = room - room % WORD_BYTES
        about = MetadataParams(False, route.checksum, self._size, name, name)
        self._metadata = MetadataPdu(self._header, about)
        self._directives: deque[Any] = deque([self._metadata])
        self._requested = ByteRanges()
        self.timer, self._clock = Timer(clock), clock
        self._eof_sent, self._acknowledged_eofs = False, 0

    def close(self) -> None:
        self._file.close()

    def receive(self, pdu: Any) -> None:
        self.timer.unanswered = 0
        if isinstance(pdu, NakPdu):
            for start, end in pdu.segment_requests:
                if (start, end) == (0, 0) and self._metadata not in self._directives:
                    self._directives.append(self._metadata)
                elif len(self._requested) < _MOST_REQUESTS:
                    self._requested.add(start, min(end, self.bookmark.progress))
        elif isinstance(pdu, AckPdu) and self._eof_sent:
            self._acknowledged_eofs += 1
            self._await_answer()

    def next_pdu(self) -> bytes | None:
        """Requested segments go before new ones. After the EOF there is none until a request or a silence."""
        if self._directives:
            pdu = self._directives.popleft()
        elif self._requested:
            start, end = self._requested.take(self._segment_bytes)
            pdu = FileDataPdu(self._header, FileDataParams(self._read(start, end), start))
        elif self.bookmark.progress < self._size:
            pdu = self._next_segment()
        elif not self._eof_sent or self.timer.run_out():
            pdu, self._eof_sent = EofPdu(self._header, self.bookmark.checksum, self._size), True
            # Some receivers heed nothing before the Metadata, and some take an EOF alone for an empty file.
            if self._acknowledged_eofs or self.timer.unanswered > _SILENT_TIMEOUTS:
                self._directives.append(pdu)
                pdu = self._metadata
        else:
            return None
        if self._eof_sent:
            self._await_answer()
        return bytes(pdu.pack())

    def _await_answer(self) -> None:
        # An acknowledged EOF is repeated too, since a receiver that has rebooted learns of the file from it.
        wait = max(_SILENT_TIMEOUTS, _SILENT_SECONDS / self._clock.seconds)
        is_heard = self._acknowledged_eofs and not self.timer.unanswered
        self.timer.start(wait * 2 ** min(self._acknowledged_eofs - 1, _MOST_DOUBLINGS) if is_heard else 1)

    def _next_segment(self) -> FileDataPdu:
        start = self.bookmark.progress
        end = min(start + self._segment_bytes, self._size)
        data = self._read(start, end)
        checksum = extend_checksum(self._checksum, self.bookmark.checksum, data)
        self.bookmark = replace(self.bookmark, progress=end, checksum=checksum)
        return FileDataPdu(self._header, FileDataParams(data, start))

    def _read(self, start: int, end: int) -> bytes:
        self._file.seek(start)
        if len(data := self._file.read(end - start)) < end - start:
            raise OSError(errno.EIO, "The file has shrunk")
        return data

    def _fingerprint(self) -> bytes:
        span = min(self._size, _FINGERPRINT_BYTES)
        ends = self._read(0, span) + self._read(self._size - span, self._size)
        return hashlib.sha256(f"{self._size} {self._checksum:d} ".encode() + ends).digest()
