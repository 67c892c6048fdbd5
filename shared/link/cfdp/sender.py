"""Sends files by acknowledged CFDP. The first that has something to send goes, and the others wait."""

import secrets
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any

from spacepackets.cfdp import ConditionCode, DeliveryCode, DirectiveType, TransmissionMode
from spacepackets.cfdp.pdu import AckPdu, FinishedPdu, NakPdu, TransactionStatus

from orbayes.shared.link.cfdp.outcomes import Content, Sent
from orbayes.shared.link.cfdp.outgoing import OutgoingFile
from orbayes.shared.link.cfdp.pdus import Replies, Route, cancelling_eof
from orbayes.shared.link.cfdp.timers import Clock
from orbayes.shared.link.cfdp.unfinished import Bookmark

MOST_OPEN_FILES = 8
_TRANSACTIONS = 2**31  # Yamcs reads the number as signed


class Sender:
    """`report` is told of each file whose transaction has ended. It is not sent again until it is offered."""

    def __init__(self, route: Route, report: Callable[[Sent], None], resume: Iterable[Bookmark]) -> None:
        self.clock = Clock()
        self._route, self._report = route, report
        self._queue: dict[str, Content] = {}
        self.open: dict[str, OutgoingFile] = {}
        self._paused = {bookmark.name: bookmark for bookmark in resume}
        self.replies, self._transaction = Replies(), secrets.randbelow(_TRANSACTIONS)

    @property
    def bookmarks(self) -> dict[str, Bookmark]:
        """Of the files that have been begun, by name."""
        return self._paused | {name: file.bookmark for name, file in self.open.items()}

    def offer(self, files: Mapping[str, Content]) -> None:
        """Set what is to be sent, most urgent first. A begun file that is not among them is cancelled."""
        self._queue = dict(islice(files.items(), MOST_OPEN_FILES))
        for name in self.open.keys() - self._queue.keys():
            self._pause(name)
        for name in self._paused.keys() - files.keys():
            header = self._route.header(self._paused.pop(name).transaction, 0, TransmissionMode.ACKNOWLEDGED)
            self.replies.add(cancelling_eof(header))

    def receive(self, pdu: Any) -> None:
        number, header = pdu.transaction_seq_num.value, pdu.pdu_header.pdu_conf
        marks = self.bookmarks.values()  # a peer with shorter numbers answers with the last bytes of ours
        name = next((mark.name for mark in marks if mark.transaction % 256**pdu.number_bytes == number), "")
        file = self.open.get(name)
        if isinstance(pdu, FinishedPdu):
            closed = TransactionStatus.TERMINATED
            self.replies.add(AckPdu(header, DirectiveType.FINISHED_PDU, pdu.condition_code, closed))
            if name:
                is_whole = pdu.delivery_code == DeliveryCode.DATA_COMPLETE
                no_reason = ConditionCode.NO_ERROR if is_whole else ConditionCode.CHECK_LIMIT_REACHED
                self._end(name, pdu.condition_code or no_reason)
        elif file:
            file.receive(pdu)
        elif not name and isinstance(pdu, NakPdu):  # a transfer that we have forgotten would ask for ever
            self.replies.add(cancelling_eof(header))

    def next_pdu(self) -> bytes | None:
        for name, content in list(self._queue.items()):
            try:
                if name not in self.open:
                    resume = self._paused.pop(name, None)
                    self.open[name] = OutgoingFile(
                        name, content, self._route, self.clock, self._new_number(), resume
                    )
                if pdu := self.open[name].next_pdu():
                    return pdu
            except OSError:  # one bad sector must not hold up the others
                self._end(name, ConditionCode.FILESTORE_REJECTION)
        return None

    def unacknowledged(self, name: str, content: bytes) -> list[bytes]:
        """All the PDUs of a small file in class 1, for a peer that cannot answer."""
        mode = TransmissionMode.UNACKNOWLEDGED
        file = OutgoingFile(name, content, self._route, Clock(), self._new_number(), mode=mode)
        return list(iter(file.next_pdu, None))

    def _new_number(self) -> int:
        """Its last byte is no begun file's, as far as that is possible."""
        taken = {mark.transaction % 256 for mark in self.bookmarks.values()}
        numbers = [(self._transaction + step) % _TRANSACTIONS for step in range(1, 257)]
        self._transaction = next((number for number in numbers if number % 256 not in taken), numbers[0])
        return self._transaction

    def _pause(self, name: str) -> None:
        file = self.open.pop(name)
        file.close()
        self._paused[name] = file.bookmark

    def _end(self, name: str, condition: ConditionCode) -> None:
        if name in self.open:
            self._pause(name)
        self._paused.pop(name, None)
        self._queue.pop(name, None)
        self._report(Sent(name, condition))
