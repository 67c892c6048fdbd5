"""One file on its way in, acknowledged (class 2) or not (class 1)."""

import io
import math
from collections.abc import Callable
from copy import copy
from pathlib import Path
from typing import Any, BinaryIO

from spacepackets.cfdp import (
    ChecksumType,
    ConditionCode,
    DeliveryCode,
    DirectiveType,
    EntityIdTlv,
    FileStatus,
    PduConfig,
    TlvType,
    TransmissionMode,
)
from spacepackets.cfdp.pdu import (
    AckPdu,
    EofPdu,
    FileDataPdu,
    FinishedParams,
    FinishedPdu,
    KeepAlivePdu,
    MetadataPdu,
    NakPdu,
    PromptPdu,
    TransactionStatus,
)
from spacepackets.cfdp.pdu.prompt import ResponseRequired

from orbayes.shared.link.cfdp.checksums import CHECKSUMS, file_checksum
from orbayes.shared.link.cfdp.outcomes import NotReceived, Received
from orbayes.shared.link.cfdp.pdus import Replies
from orbayes.shared.link.cfdp.ranges import ByteRanges
from orbayes.shared.link.cfdp.timers import Clock, Timer
from orbayes.shared.link.cfdp.unfinished import PartialFile

_REQUESTS_IN_A_NAK = 56  # so that it fits a frame, even with offsets of eight bytes
_MOST_UNANSWERED = 1000
_CHECK_TIMEOUTS = 5  # that class 1 waits after its EOF, for segments that were overtaken
_INACTIVE_TIMEOUTS = 300
_SMALLEST_USUAL_SEGMENT = 64
_EARLY_BYTES = 2**20  # that are kept in memory before the Metadata has said how many will come
_SIZES_DISAGREE = "Its PDUs disagree about its size. Send it again."


class IncomingFile:
    """Keeps whatever arrives, in any order, in memory or in the file `spool`, and reports once.

    It has `ended` when the outcome is known, and is `closed` when nothing more is to be heard or said.
    """

    def __init__(
        self,
        header: PduConfig,
        largest: int,
        spool: Path | None,
        clock: Clock,
        replies: Replies,
        report: Callable[[Received | NotReceived], None],
    ) -> None:
        self.metadata: Any = None
        self.arrived = ByteRanges()
        self.timer = Timer(clock)
        self.ended = self.closed = self._is_announced_again = False
        self._header, self._largest, self._spool = header, largest, spool
        self._clock, self._replies, self._report = clock, replies, report
        self._is_acknowledged = header.trans_mode == TransmissionMode.ACKNOWLEDGED
        if spool:
            spool.touch()
        self._file: BinaryIO = spool.open("r+b") if spool else io.BytesIO()
        self._eof: Any = None
        self._finished: FinishedPdu | None = None
        self._to_request = ByteRanges()
        self._ask_for_metadata_at = -math.inf

    def partial(self) -> PartialFile:
        self._file.flush()
        pdus = tuple(bytes(pdu.pack()) for pdu in (self.metadata, self._eof) if pdu)
        content = self._file.getvalue() if isinstance(self._file, io.BytesIO) else b""
        return PartialFile(pdus, tuple(self.arrived.bounds), content)

    def restore(self, partial: PartialFile) -> None:
        self._file.write(partial.content)
        if self._file.seek(0, io.SEEK_END) >= ByteRanges(partial.bounds).end:  # else its spool has gone
            self.arrived = ByteRanges(partial.bounds)

    def is_another_file(self, pdu: Any) -> bool:
        """Whether the sender has used this transaction's number again."""
        if pdu.transmission_mode != self._header.trans_mode:
            return True
        if isinstance(pdu, FileDataPdu):
            return (self._is_announced_again and not pdu.offset) or self._differs(pdu.offset, pdu.file_data)
        first = {MetadataPdu: self.metadata, EofPdu: self._eof}.get(type(pdu))
        return first is not None and pdu.pack() != first.pack()

    def receive(self, pdu: Any) -> None:
        self.timer.unanswered = 0
        if self.ended:
            self._receive_after_the_end(pdu)
        elif isinstance(pdu, MetadataPdu):
            self._take_metadata(pdu)
        elif isinstance(pdu, FileDataPdu):
            self._take_data(pdu.offset, pdu.file_data)
        elif isinstance(pdu, EofPdu):
            self._eof = pdu
            self._answer_eof()
        elif isinstance(pdu, PromptPdu) and self._is_acknowledged:
            self._answer_prompt(pdu)
        if not self.ended:
            self._assess()

    def next_nak(self) -> bytes | None:
        """It is made up only when it can be sent, so that it asks for nothing that has come meanwhile."""
        if not self._to_request:
            return None
        count = min(len(self._to_request), _REQUESTS_IN_A_NAK)
        requests = [self._to_request.take(self._largest) for _ in range(count)]
        if self._eof:
            self.timer.start()
        return bytes(NakPdu(copy(self._header), requests[0][0], requests[-1][1], requests).pack())

    def abandon(self, reason: str | None) -> None:
        """Forget the file without a word to its sender. With a `reason`, report one that had begun."""
        if reason and self.metadata and not self.ended:
            self._report(NotReceived(self._name, ConditionCode.INACTIVITY_DETECTED, reason))
        self._release()
        self.closed = True

    def close(self) -> None:
        self._file.close()

    @property
    def _name(self) -> str:
        return (self.metadata.dest_file_name or "") if self.metadata else ""

    def _differs(self, start: int, data: bytes) -> bool:
        """Whether other bytes have arrived for this place. They are kept after the end, unless spooled."""
        if self._file.closed or not self.arrived.has(start, start + len(data)):
            return False
        self._file.seek(start)
        return self._file.read(len(data)) != data

    def _receive_after_the_end(self, pdu: Any) -> None:
        self._is_announced_again |= isinstance(pdu, MetadataPdu) and self._is_acknowledged and bool(self._eof)
        if isinstance(pdu, AckPdu) or (isinstance(pdu, EofPdu) and not self._is_acknowledged):
            self.closed = True
        elif isinstance(pdu, EofPdu):
            self._acknowledge_eof()
            self._send_finished()
        elif self._is_acknowledged:  # it may begin another file, which must not hear that it is complete
            self.timer.start()

    def _take_metadata(self, pdu: MetadataPdu) -> None:
        if self.metadata:
            return
        self.metadata = pdu
        if pdu.checksum_type not in CHECKSUMS.values():
            reason = f"Its checksum is none of {', '.join(CHECKSUMS)}. Choose one of these."
            self._fail(ConditionCode.UNSUPPORTED_CHECKSUM_TYPE, reason)
        elif not self._name or any(tlv.tlv_type == TlvType.FILESTORE_REQUEST for tlv in pdu.options or ()):
            reason = "Filestore requests and transactions without a file are not served. Send a named file."
            self._fail(ConditionCode.FILESTORE_REJECTION, reason)
        elif self._eof:
            self._answer_eof()
        elif self._is_acknowledged:
            self._to_request = self.arrived.gaps(0)

    def _take_data(self, start: int, data: bytes) -> None:
        end = start + len(data)
        if not self.metadata:
            if end > (self._largest if self._spool else min(self._largest, _EARLY_BYTES)):
                return
        elif 0 < self.metadata.file_size < end:  # 0 may stand for a size that is not known
            self._fail(ConditionCode.FILE_SIZE_ERROR, _SIZES_DISAGREE)
            return
        elif end > self._largest:
            self._refuse_size(end)
            return
        if len(self.arrived) > self._largest // _SMALLEST_USUAL_SEGMENT:
            return
        self._file.seek(start)
        self._file.write(data)
        if self._is_acknowledged and self.metadata:
            self._to_request.add(self.arrived.end, start)
        self._to_request.remove(start, end)
        self.arrived.add(start, end)

    def _answer_eof(self) -> None:
        # Unacknowledged, an EOF keeps coming, and each time the Metadata is asked for again.
        if self._is_acknowledged and self.metadata:
            self._acknowledge_eof()
            self._to_request = self.arrived.gaps(self._eof.file_size)

    def _acknowledge_eof(self) -> None:
        active = TransactionStatus.ACTIVE
        self._replies.add(AckPdu(self._header, DirectiveType.EOF_PDU, ConditionCode.NO_ERROR, active))

    def _answer_prompt(self, pdu: PromptPdu) -> None:
        if pdu.response_required == ResponseRequired.KEEP_ALIVE:
            self._replies.add(KeepAlivePdu(copy(self._header), self.arrived.end))
        elif not (gaps := self.arrived.gaps(0)):
            self._replies.add(NakPdu(copy(self._header), 0, self.arrived.end, []))
        else:
            self._to_request = gaps

    def _assess(self) -> None:
        """End the transaction if it can be ended, or else wait for what it lacks."""
        sizes = {
            pdu.file_size for pdu in (self.metadata, self._eof) if pdu and (pdu.file_size or pdu is self._eof)
        }
        size = max(sizes, default=self.arrived.end)
        if not self.metadata:
            self._wait()
        elif size > self._largest:
            self._refuse_size(size)
        elif len(sizes) > 1 or self.arrived.end > size:
            self._fail(ConditionCode.FILE_SIZE_ERROR, _SIZES_DISAGREE)
        elif self._eof and self.arrived.bounds == ([0, size] if size else []):
            self._verify()
        else:
            self._wait()

    def _wait(self) -> None:
        if not self._is_acknowledged:
            self.timer.start(_CHECK_TIMEOUTS if self._eof else _INACTIVE_TIMEOUTS)
        elif self.metadata and self._eof:
            self.timer.start()
        elif not self.metadata and self._clock.timeouts >= self._ask_for_metadata_at:
            self._ask_for_metadata_at = self._clock.timeouts + 1
            self._replies.add(NakPdu(copy(self._header), 0, 0, [(0, 0)]))

    def check_timer(self) -> None:
        if not self.timer.run_out():
            return
        if self._is_acknowledged:
            if self.timer.unanswered > _MOST_UNANSWERED:  # what has arrived is kept, should the sender return
                return
            if self.ended:
                self._send_finished()
            else:
                self._to_request = self.arrived.gaps(self._eof.file_size)
            return
        if not self.ended and (self.metadata or self.arrived):
            condition = ConditionCode.CHECK_LIMIT_REACHED if self._eof else ConditionCode.INACTIVITY_DETECTED
            self._fail(condition, "Part of it was lost. Send it again, or as class 2, which repairs losses.")
        self.abandon(None)

    def _verify(self) -> None:
        kind, stated = self.metadata.checksum_type, int.from_bytes(self._eof.file_checksum, "big")
        if kind != ChecksumType.NULL_CHECKSUM and (found := file_checksum(kind, self._file)) != stated:
            reason = f"Its checksum is {found:08x}, not {stated:08x}. Send it again."
            self._fail(ConditionCode.FILE_CHECKSUM_FAILURE, reason)
            return
        content, self._spool = self._spool or self.partial().content, None
        self._end(
            FinishedParams(ConditionCode.NO_ERROR, DeliveryCode.DATA_COMPLETE, FileStatus.FILE_RETAINED)
        )
        self._report(Received(self._name, content))

    def _refuse_size(self, size: int) -> None:
        reason = f"It has {size:,} bytes, but there is room for {self._largest:,}."
        self._fail(ConditionCode.FILESTORE_REJECTION, reason, size)

    def _fail(self, condition: ConditionCode, reason: str, size: int | None = None) -> None:
        is_rejected = condition == ConditionCode.FILESTORE_REJECTION
        status = (
            FileStatus.DISCARDED_FILESTORE_REJECTION if is_rejected else FileStatus.DISCARDED_DELIBERATELY
        )
        here = EntityIdTlv(self._header.dest_entity_id.as_bytes)
        located = None if condition == ConditionCode.UNSUPPORTED_CHECKSUM_TYPE else here  # by the standard
        self._end(FinishedParams(condition, DeliveryCode.DATA_INCOMPLETE, status, fault_location=located))
        self._report(NotReceived(self._name, condition, reason, size))

    def _end(self, verdict: FinishedParams) -> None:
        self._release()
        if self._is_acknowledged or (self.metadata and self.metadata.closure_requested):
            self._finished = FinishedPdu(self._header, verdict)
            self._send_finished()
        if not self._is_acknowledged:  # the rest of a refused file is let by, up to its EOF
            self.closed = self._eof is not None
            self.timer.start(_INACTIVE_TIMEOUTS)

    def _send_finished(self) -> None:
        self._replies.add(self._finished)
        self.timer.start()

    def _release(self) -> None:
        self.ended, self._to_request = True, ByteRanges()
        if not isinstance(self._file, io.BytesIO):
            self._file.close()
        if self._spool:
            self._spool.unlink(missing_ok=True)
            self._spool = None
