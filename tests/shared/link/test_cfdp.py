"""Two of our ends against each other, and one against PDUs that are written out here byte by byte."""

import io
import random
import struct
from dataclasses import replace
from functools import partial
from itertools import product

import fastcrc
import pytest
from hypothesis import given
from hypothesis import strategies as st
from spacepackets.cfdp import ChecksumType, ConditionCode
from spacepackets.cfdp.pdu import PduHeader
from spacepackets.cfdp.pdu.helper import PduFactory

from orbayes.shared.link.cfdp.checksums import extend_checksum, file_checksum
from orbayes.shared.link.cfdp.outcomes import NotReceived, Received, Sent
from orbayes.shared.link.cfdp.ranges import ByteRanges
from orbayes.shared.link.cfdp.receiver import MOST_TRANSACTIONS
from orbayes.shared.link.cfdp.unfinished import Unfinished, load_unfinished
from orbayes.shared.link.endpoint import Endpoint
from orbayes.shared.link.frames import RADIO_DATA_BYTES, FrameReader
from orbayes.shared.link.messages import Link
from orbayes.shared.link.settings import USUAL_LINK

CONTENT = random.Random(0).randbytes(3000)
DELIVERED_ONCE = [Received("file", CONTENT), Sent("file")]
LARGEST = 10**4


def open_end(on_ground, settings=USUAL_LINK, **options):
    end = Endpoint(settings, on_ground=on_ground, largest_file=LARGEST, **options)
    end.tune(Link(1200, 1200, 0.01))
    end.open(0, 10**6)
    return end


def pdus_from(end, now):
    return [packet.data for packet in FrameReader().feed(b"".join(end.transmit(now, lambda: None)))]


def exchange(meddle, files=None):
    """Send CONTENT, passing each PDU and its number through `meddle`. Returns the outcomes and PDUs."""
    ends = [open_end(on_ground=True), open_end(on_ground=False)]
    ends[0].sender.offer(files or {"file": CONTENT})
    outcomes, sent = [], []
    for now in range(80):
        for source, destination in (ends, ends[::-1]):
            for pdu in pdus_from(source, now):
                sent.append((now, type(PduFactory.from_raw(pdu)).__name__))
                for data in meddle(len(sent) - 1, pdu):
                    destination.receive(data, now)
            outcomes += destination.outcomes()
    assert sent[-1][0] < 60, "the two ends never fell silent"
    return outcomes, [name for _, name in sent]


def test_a_clean_transfer_is_the_standards_sequence_of_pdus():
    outcomes, sent = exchange(lambda number, data: [data])
    assert outcomes == DELIVERED_ONCE
    assert sent == ["MetadataPdu", *["FileDataPdu"] * 4, "EofPdu", "AckPdu", "FinishedPdu", "AckPdu"]


def test_the_metadata_asks_for_no_closure_and_names_the_modular_checksum():
    sent = []
    exchange(lambda number, data: sent.append(data) or [data])
    assert sent[0][12:] == b"\x07\x00" + len(CONTENT).to_bytes(4, "big") + b"\x04file" * 2


def test_any_choice_of_the_first_nine_pdus_may_be_lost():
    for lost in range(2**9):
        outcomes, _ = exchange(lambda number, data, lost=lost: [] if lost >> number & 1 else [data])
        assert outcomes == DELIVERED_ONCE


def test_losing_the_metadata_costs_no_file_data():
    assert exchange(lambda number, data: [data] if number else [])[1].count("FileDataPdu") == 4


def test_a_link_that_repeats_every_pdu_delivers_once():
    assert exchange(lambda number, data: [data, data])[0] == DELIVERED_ONCE


def test_data_that_is_wrong_despite_its_frame_check_fails_at_both_ends():
    refused, sent = exchange(lambda number, data: [data[:-1] + b"?" if number == 2 else data])[0]
    assert (type(refused), sent) == (NotReceived, Sent("file", ConditionCode.FILE_CHECKSUM_FAILURE))


@pytest.mark.parametrize("entity_at", [5, 11], ids=["source", "destination"])
def test_an_eof_between_other_entities_does_not_pass_for_ours(entity_at):
    def readdress(number, data):
        return [data[:entity_at] + b"\x07" + data[entity_at + 1 :] if number == 5 else data]

    outcomes, sent = exchange(readdress)
    assert (outcomes, sent.count("EofPdu")) == (DELIVERED_ONCE, 2)


def test_the_next_file_goes_while_the_last_awaits_its_answer():
    files = {"first": CONTENT, "empty": b"", "last": CONTENT[::-1]}
    outcomes, _ = exchange(lambda number, data: [] if number in (4, 5) else [data], files)
    received = [(one.name, one.content) for one in outcomes if isinstance(one, Received)]
    assert (dict(received), received[0][0]) == (files, "empty")


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 30), st.integers(0, 30))), st.integers(0, 40))
def test_ranges_are_a_set_of_offsets(changes, end):
    ranges, plain = ByteRanges(), set()
    for adding, start, stop in changes:
        (ranges.add if adding else ranges.remove)(start, stop)
        (plain.update if adding else plain.difference_update)(range(start, stop))
    for found, expected in ((ranges, plain), (ranges.gaps(end), set(range(max(end, ranges.end))) - plain)):
        spans = zip(found.bounds[::2], found.bounds[1::2], strict=True)
        assert {offset for span in spans for offset in range(*span)} == expected
        assert found.bounds == sorted(set(found.bounds))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (ChecksumType.MODULAR, 0x31323334 + 0x35363738 + 0x39000000),
        (ChecksumType.CRC_32, 0xCBF43926),
        (ChecksumType.CRC_32C, 0xE3069283),
    ],
)
def test_a_checksum_has_its_published_check_value_whole_or_in_pieces(kind, expected):
    assert file_checksum(kind, io.BytesIO(b"123456789")) == expected
    assert extend_checksum(kind, extend_checksum(kind, 0, b"1234"), b"56789") == expected


DATA, TO_SENDER, CLASS_1 = 0x10, 0x08, 0x04
MODULAR_SUM = sum(struct.unpack(">750I", CONTENT)) % 2**32


def pdu(body, flags=0, number=9, entities=(1, 2)):
    """With entity ids and a transaction number of one byte."""
    return struct.pack(">BHBBBB", 0x20 | flags, len(body), 0, entities[0], number, entities[1]) + body


def transfer(flags=0, number=9, options=0, size=3000, checksum=MODULAR_SUM, names=b"\x01a\x01b", **header):
    """Metadata, three segments and an EOF. `options` is the byte for closure and the checksum's type."""
    segments = [struct.pack(">I", at) + CONTENT[at : at + 1000] for at in (0, 1000, 2000)]
    return [
        pdu(struct.pack(">BBI", 7, options, size) + names, flags, number, **header),
        *(pdu(segment, flags | DATA, number, **header) for segment in segments),
        pdu(struct.pack(">BBII", 4, 0, checksum, len(CONTENT)), flags, number, **header),
    ]


def answer(pdus, end=None, seconds=2):
    """The outcomes on board, and the replies without their headers."""
    end = end or open_end(on_ground=False)
    for data in pdus:
        end.receive(data, 0)
    replies = [reply[7:] for step in range(seconds * 10) for reply in pdus_from(end, step / 10)]
    return list(end.outcomes()), replies


WHOLE, EOF_ACK, FINISHED = [Received("b", CONTENT)], b"\x06\x40\x01", b"\x05\x02"


@pytest.mark.parametrize(
    ("pdus", "replies"),
    [
        (transfer(), [EOF_ACK, FINISHED]),
        (transfer()[::-1], [b"\x08" + bytes(16), EOF_ACK, FINISHED]),
        (transfer(size=0), [EOF_ACK, FINISHED]),
        (transfer(options=15, checksum=0), [EOF_ACK, FINISHED]),
        (transfer(CLASS_1), []),
        (transfer(CLASS_1)[::-1], []),
        (transfer(CLASS_1, options=0x40), [FINISHED]),
    ],
    ids=["class 2", "backwards", "size unknown", "null checksum", "class 1", "class 1 backwards", "closure"],
)
def test_a_file_arrives_in_each_of_the_standards_ways(pdus, replies):
    assert answer(pdus) == (WHOLE, replies)


@pytest.mark.parametrize("flags", [0, CLASS_1])
@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"options": 0x41}, 11),
        ({"options": 0x49}, 11),
        ({"checksum": 1}, 5),
        ({"size": 2999}, 6),
        ({"size": LARGEST + 1}, 4),
        ({"names": b"\x00\x00"}, 4),
        ({"names": b"\x01a\x01b" + b"\x00\x03\x10\x01c"}, 4),
    ],
    ids=[
        "proximity-1",
        "unassigned checksum",
        "wrong checksum",
        "wrong size",
        "too large",
        "no file",
        "delete",
    ],
)
def test_what_cannot_be_taken_is_answered_once_with_the_standards_condition_code(changes, code, flags):
    [refusal], replies = answer(transfer(flags, **{"options": 0x40} | changes))
    [finished] = [reply for reply in replies if reply[0] == 5]
    assert refusal.condition == finished[1] >> 4 == code
    assert finished[1] & 4, "it must say that the data is incomplete"


@pytest.mark.parametrize(("lost", "code"), [(0, 10), (2, 10), (4, 8)])
def test_a_loss_in_class_1_is_reported(lost, code):
    pdus = transfer(CLASS_1)
    del pdus[lost]
    [refusal], replies = answer(pdus, seconds=700)
    assert (refusal.condition, replies) == (code, [])


def test_a_file_for_another_entity_is_reported_and_not_answered():
    [refusal], replies = answer(transfer(entities=(1, 7)))
    assert ("from entity 1 to 7, not from 1 to 2" in refusal.reason, replies) == (True, [])


def test_a_gap_is_asked_for_at_once_and_again_until_it_is_filled():
    metadata, first, _, last, eof = transfer()
    nak = b"\x08" + struct.pack(">4I", 1000, 2000, 1000, 2000)
    assert answer([metadata, first, last], seconds=5)[1] == [nak]
    assert answer([metadata, first, last, eof], seconds=5)[1] == [EOF_ACK, nak, nak, nak]


def test_a_prompt_is_answered():
    keep_alive, nak = (answer([*transfer()[:2], pdu(bytes([9, kind]))])[1] for kind in (0x80, 0))
    assert (keep_alive, nak) == ([b"\x0c" + struct.pack(">I", 1000)], [b"\x08" + struct.pack(">II", 0, 1000)])


def test_transactions_that_are_interleaved_all_arrive_with_nothing_asked_for_again():
    each = [transfer(CLASS_1 * (number % 2), number) for number in range(10)]
    outcomes, replies = answer([data for step in zip(*each, strict=True) for data in step])
    assert (outcomes, set(replies)) == (WHOLE * 10, {EOF_ACK, FINISHED})


def test_stray_pdus_do_not_push_out_a_file_under_way():
    *begun, eof = transfer()
    strays = [transfer(number=number)[3] for number in range(20, 20 + 5 * MOST_TRANSACTIONS)]
    assert answer([*begun, *strays, eof])[0] == WHOLE


def test_a_cancelled_file_is_forgotten_and_its_own_condition_acknowledged():
    cancel = pdu(struct.pack(">BBII", 4, 0x10, 0, 0) + b"\x06\x01\x01")
    end = open_end(on_ground=False)
    assert answer([*transfer()[:3], cancel], end) == ([], [b"\x06\x40\x12"])
    assert end.unfinished().received == ()


def test_a_forgotten_transfer_is_cancelled_by_an_eof_that_names_the_fault_location():
    _, replies = answer([pdu(b"\x08" + bytes(16), TO_SENDER)], open_end(on_ground=True))
    assert replies == [b"\x04\xf0" + bytes(8) + b"\x06\x01\x01"]


@pytest.mark.parametrize("is_spool_lost", [False, True])
def test_a_spooled_file_is_taken_up_by_another_process_and_leftovers_are_deleted(tmp_path, is_spool_lost):
    pdus, first = transfer(), open_end(on_ground=False, spool=tmp_path)
    answer(pdus[:3], first)
    unfinished = first.unfinished()
    first.close()
    if is_spool_lost:
        next(tmp_path.iterdir()).unlink()
    (tmp_path / "ffffffff.part").touch()
    second = open_end(on_ground=False, spool=tmp_path, resume=unfinished)
    [received], _ = answer(pdus[3:] + pdus[1:3] * is_spool_lost, second)
    assert (received.content.read_bytes(), list(tmp_path.iterdir())) == (CONTENT, [received.content])


@pytest.mark.parametrize("size", [0, 4, 40])
def test_saved_progress_that_has_become_zeros_starts_the_transfers_again(tmp_path, size):
    (tmp_path / "unfinished").write_bytes(bytes(size))
    assert load_unfinished(tmp_path / "unfinished") == Unfinished()


def test_a_file_past_4_gib_is_sent_with_long_offsets(tmp_path):
    with (path := tmp_path / "huge").open("wb") as file:
        file.truncate(2**32 + 5)
    end = open_end(on_ground=True)
    end.sender.offer({"huge": path})
    metadata, segment = (PduFactory.from_raw(*pdus_from(end, now)) for now in range(2))
    end.close()
    assert (metadata.file_size, segment.file_flag, segment.offset) == (2**32 + 5, 1, 0)


def other_content(pdus):
    """The same name, size and modular checksum, with two words exchanged."""
    return [pdus[0], pdus[1], pdus[2][:11] + pdus[2][15:19] + pdus[2][11:15] + pdus[2][19:], *pdus[3:]]


@pytest.mark.parametrize("is_first_whole", [False, True])
@pytest.mark.parametrize(
    ("second", "is_metadata_lost"),
    [(other_content(transfer()), False), (other_content(transfer()), True), (transfer(), False)],
)
def test_a_transaction_number_may_be_used_again(second, is_metadata_lost, is_first_whole):
    """The first Finished is never acknowledged. What is asked for is sent again."""
    end, content = open_end(on_ground=False), b"".join(data[11:] for data in second[1:4])
    answer(transfer()[: 5 if is_first_whole else 3], end)
    outcomes, _ = answer([*second[is_metadata_lost:], *second[:2], second[4]], end)
    assert [outcome.content for outcome in outcomes] == [content]


def sending():
    end = open_end(on_ground=False)
    end.tune(Link(1e6, 1e6, 0.01))
    end.sender.offer({"file": CONTENT})
    sent = [data for step in range(9) for data in pdus_from(end, step / 1000)]
    return end, partial(pdu, flags=TO_SENDER, number=sent[0][9], entities=(2, 1))


@pytest.mark.parametrize(("finished", "is_delivered"), [(FINISHED, True), (b"\x05\x06", False)])
def test_a_finished_with_the_last_byte_of_our_number_counts_unless_it_says_incomplete(finished, is_delivered):
    end, reply = sending()
    end.receive(reply(finished), 0.01)
    assert [outcome == Sent("file") for outcome in end.outcomes()] == [is_delivered]


@pytest.mark.parametrize(("is_acknowledged", "most"), [(True, 2), (False, 40)])
def test_an_eof_is_repeated_ever_more_seldom_and_once_acknowledged_never_alone(is_acknowledged, most):
    (end, reply), sent = sending(), [None]
    for step in range(1, 4000):
        if is_acknowledged and (step == 1 or sent[-1] == 4):
            end.receive(reply(EOF_ACK), step / 100)
            sent.append(None)
        sent += [data[12] for data in pdus_from(end, step / 100)]
    assert 0 < sent.count(4) <= most
    assert not is_acknowledged or sent.count(7) == sent.count(4)


@pytest.mark.parametrize("width", range(1, 9))
@pytest.mark.parametrize("has_crc", [False, True])
def test_ids_and_numbers_of_every_width_are_taken_with_or_without_a_crc(width, has_crc):
    def rewritten(data):
        start = bytes([data[0] | 2 * has_crc]) + (len(data) - 7 + 2 * has_crc).to_bytes(2)
        whole = (
            start + bytes([0x11 * (width - 1)]) + b"".join(n.to_bytes(width) for n in data[4:7]) + data[7:]
        )
        return whole + fastcrc.crc16.ibm_3740(whole).to_bytes(2) * has_crc

    pdus = list(map(rewritten, transfer()))
    damaged = pdus[1][:-9] + b"?" + pdus[1][-8:]
    assert answer([pdus[0], *[damaged] * has_crc, *pdus[1:]])[0] == WHOLE


def test_with_the_setting_every_pdu_has_a_crc_that_spacepackets_accepts_and_fits_a_frame():
    ends = [open_end(on_ground, replace(USUAL_LINK, pdu_crc=True)) for on_ground in (True, False)]
    ends[0].sender.offer({"file": CONTENT})
    for now, (source, destination) in product(range(9), (ends, ends[::-1])):
        for data in pdus_from(source, now):
            assert PduHeader.unpack(data).verify_length_and_checksum(data) == len(data) <= RADIO_DATA_BYTES
            assert (data[0] & 2, destination.receive(data, now)) == (2, True)
    assert [outcome for end in ends[::-1] for outcome in end.outcomes()] == DELIVERED_ONCE
