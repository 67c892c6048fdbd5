"""Receives several files at once, within a bound on their number and their room."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from spacepackets.cfdp import ConditionCode, DirectiveType, TransmissionMode
from spacepackets.cfdp.pdu import AckPdu, EofPdu, FileDataPdu, MetadataPdu, TransactionStatus

from orbayes.shared.link.cfdp.incoming import IncomingFile
from orbayes.shared.link.cfdp.outcomes import NotReceived, Received
from orbayes.shared.link.cfdp.pdus import Replies, parse_pdu
from orbayes.shared.link.cfdp.timers import Clock
from orbayes.shared.link.cfdp.unfinished import PartialFile

MOST_TRANSACTIONS = 16
_LARGEST_FILES_AT_ONCE = 3


class Receiver:
    """Files of up to `largest` bytes are gathered in memory, or in the folder `spool`, which is its own.

    `report` is told of each file before its sender is.
    """

    def __init__(
        self,
        largest: int,
        spool: Path | None,
        report: Callable[[Received | NotReceived], None],
        resume: Iterable[PartialFile],
    ) -> None:
        self.clock = Clock()
        self._largest, self._spool, self._report = largest, spool, report
        self.files: dict[int, IncomingFile] = {}  # the one that was last heard of comes last
        self._replies = Replies()
        for partial in resume:
            pdus = [parse_pdu(data) for data in partial.pdus]
            self.files[pdus[0].transaction_seq_num.value] = file = self._begin(pdus[0])
            file.restore(partial)
            for pdu in pdus:
                self.receive(pdu)
        for leftover in set(spool.glob("*.part") if spool else ()) - set(map(self._spool_file, self.files)):
            leftover.unlink()

    @property
    def under_way(self) -> dict[int, IncomingFile]:
        """By transaction, the files that have been announced and have not ended."""
        return {number: file for number, file in self.files.items() if file.metadata and not file.ended}

    def receive(self, pdu: Any) -> None:
        number = pdu.transaction_seq_num.value
        is_cancelled = isinstance(pdu, EofPdu) and pdu.condition_code != ConditionCode.NO_ERROR
        if is_cancelled and pdu.transmission_mode == TransmissionMode.ACKNOWLEDGED:
            header, closed = pdu.pdu_header.pdu_conf, TransactionStatus.TERMINATED
            self._replies.add(AckPdu(header, DirectiveType.EOF_PDU, pdu.condition_code, closed))
        file = self.files.pop(number, None)
        if file and (is_cancelled or file.is_another_file(pdu)):
            file.abandon(None)
            file = None
        if not file and (is_cancelled or not isinstance(pdu, MetadataPdu | FileDataPdu | EofPdu)):
            return
        self.files[number] = file = file or self._begin(pdu)
        file.receive(pdu)
        if file.closed:
            del self.files[number]
        self._make_room()

    def next_reply(self) -> bytes | None:
        for number, file in list(self.files.items()):
            file.check_timer()
            if file.closed:
                del self.files[number]
        naks = (file.next_nak() for file in self.files.values())
        return self._replies.take() or next(filter(None, naks), None)

    def _begin(self, pdu: Any) -> IncomingFile:
        header, spool = pdu.pdu_header.pdu_conf, self._spool_file(pdu.transaction_seq_num.value)
        return IncomingFile(header, self._largest, spool, self.clock, self._replies, self._report)

    def _spool_file(self, number: int) -> Path | None:
        return self._spool / f"{number:08x}.part" if self._spool else None

    def _make_room(self) -> None:
        """Stray PDUs and ended transactions go first, and then the file that has been silent longest."""
        room = _LARGEST_FILES_AT_ONCE * self._largest
        files = self.files
        while len(files) > MOST_TRANSACTIONS or sum(file.arrived.end for file in files.values()) > room:
            *older, _ = files
            number = min(older, key=self.under_way.__contains__)
            files.pop(number).abandon("It had stalled, and its room was needed. Send it again.")
