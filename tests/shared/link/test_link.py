import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from spacepackets.ccsds import PacketType

from orbayes.shared import OrbayesError
from orbayes.shared.errors import NewerFormatError
from orbayes.shared.link import events, messages, test_channel
from orbayes.shared.link.encoding import LINK_VERSION, decode, encode
from orbayes.shared.link.frames import RADIO_DATA_BYTES, SYNC_MARKER, Apid, FrameReader, FrameWriter

payloads = st.lists(st.binary(min_size=1, max_size=40) | st.just(SYNC_MARKER * 3), min_size=1, max_size=6)


def frames_of(datas):
    writer = FrameWriter(PacketType.TC)
    return [writer.frame(Apid.FILES, data) for data in datas]


def test_a_frame_holds_a_space_packet_as_ccsds_133_lays_it_out():
    second = frames_of([b"a", b"xyz"])[1]
    version_type_flag_apid, unsegmented_and_count, length_less_one = "1004", "c001", "0002"
    assert second[:4] == bytes.fromhex("1acffc1d")
    assert (
        second[6:-4]
        == bytes.fromhex(version_type_flag_apid + unsegmented_and_count + length_less_one) + b"xyz"
    )


@given(payloads, st.binary(max_size=20), st.integers(1, 50))
def test_frames_are_found_among_noise_however_the_stream_is_cut(datas, noise, step):
    stream, reader = noise.join([b"", *frames_of(datas)]), FrameReader()
    found = [packet for at in range(0, len(stream), step) for packet in reader.feed(stream[at : at + step])]
    assert [packet.data for packet in found] == datas


def test_any_flipped_bit_loses_its_own_frame_and_delays_no_other():
    first, second = frames_of([b"some file data", b"next"])
    for bit in range(8 * len(first)):
        damaged = bytearray(first)
        damaged[bit // 8] ^= 1 << bit % 8
        assert [packet.data for packet in FrameReader().feed(damaged + second)] == [b"next"]


def test_frames_behind_one_that_was_cut_short_are_recovered():
    long, short = frames_of([bytes(900), b"hail"])
    reader = FrameReader()
    assert reader.feed(long[:100] + short) == []
    assert [packet.data for packet in reader.flush()] == [b"hail"]


def test_a_long_or_hostile_reason_fits_a_frame_and_cannot_drive_a_terminal():
    data = encode(events.Logged(2**31, 0.0, events.CaptureRefused("é" * 900, "\x1b[2J" + "é" * 900)))
    assert len(data) <= RADIO_DATA_BYTES
    assert decode(data).event.reason.startswith(" [2Jé")


@given(st.sampled_from([2, 3, 8, 9, 10, 31]), st.binary(max_size=60))
def test_any_bytes_decode_or_are_refused(code, body):
    try:
        message = decode(bytes([LINK_VERSION, code]) + body)
    except OrbayesError:
        return
    assert decode(encode(message)) == message


def test_fields_are_big_endian_and_of_fixed_width_and_text_has_its_length_first():
    logged = events.Logged(258, 1.5, events.ProductDeleted(7, "é"))
    assert encode(logged) == bytes.fromhex("03 1f 00000102 3ff8000000000000 31 0000000000000007 0002 c3a9")


def test_a_hail_asks_for_the_events_that_lie_near_the_first():
    assert decode(encode(messages.Hail.asking_for(1, [5, 6, 36, 37]))).events == (5, 6, 36)


def test_an_idle_without_end_and_a_newer_version():
    data = encode(test_channel.Idle(math.inf))
    assert decode(data).until == math.inf
    with pytest.raises(NewerFormatError, match="version 4"):
        decode(b"\x04" + data[1:])


@pytest.mark.parametrize("arguments", [(0, 1200), (1200, math.nan), (1200, 1200, -1)])
def test_an_impossible_link_is_refused(arguments):
    with pytest.raises(OrbayesError, match="link's"):
        messages.Link(*arguments)
