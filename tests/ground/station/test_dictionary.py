"""The XTCE, as space-packet-parser reads it. That shares no code with our codec, or with Yamcs."""

import math
import struct
from dataclasses import fields
from importlib.resources import files

import pytest
import space_packet_parser
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree
from nacl.signing import SigningKey
from spacepackets.ccsds import PacketType

from orbayes.ground.commands import main as ground
from orbayes.ground.station.dictionary import make_xtce
from orbayes.shared.link import events, messages, test_channel
from orbayes.shared.link.encoding import MESSAGES, Uint32, decode, encode, layout_of
from orbayes.shared.link.frames import FrameWriter, packet_in

HAIL, COMMAND, TELEMETRY, FILES, TEST = 100, 101, 102, 2046, 5
SESSION = bytes(range(12))
ON_DISK_OR_NESTED = {"Memory", "Unfinished", "Link", "Logged"}
VALUES = {
    int: st.integers(-(2**63), 2**63 - 1),
    Uint32: st.integers(0, 2**32 - 1),
    bool: st.booleans(),
    float: st.floats(0, 0.99),
    float | None: st.none() | st.floats(allow_nan=False),
    str: st.text(st.characters(categories=["L", "N", "P"]), max_size=20),
    bytes: st.binary(max_size=20),
    messages.Link: st.builds(messages.Link, st.floats(10, 1e9), st.floats(10, 1e9)),
}


def values_of(annotation):
    if annotation in VALUES:
        return VALUES[annotation]
    if item := layout_of(annotation).item:
        return st.lists(values_of(item), max_size=3).map(tuple)
    return st.builds(annotation, *(values_of(field.type) for field in fields(annotation)))


@pytest.fixture(scope="module")
def parse(tmp_path_factory):
    path = tmp_path_factory.mktemp("dictionary") / "orbayes.xml"
    result = CliRunner().invoke(ground, ["dictionary", "--out", path, "--apids", "100, 101;0x66 2046"])
    assert result.exit_code == 0, result.output
    definition = space_packet_parser.load_xtce(path)
    return lambda apid, data: definition.parse_bytes(packet_in(FrameWriter(PacketType.TM).frame(apid, data)))


def expected(prefix, message):
    """Each parameter's value. A list is one binary parameter."""
    for field in fields(message):
        name, value = f"{prefix}_{field.name}", getattr(message, field.name)
        if isinstance(value, messages.Link):
            yield from expected(name, value)
        elif field.type == tuple[bytes, ...]:
            yield name, b"".join(len(item).to_bytes(2, "big") + item for item in value)
        elif field.type == tuple[events.Sighting, ...]:
            cells = ([math.nan if cell is None else cell for cell in vars(item).values()] for item in value)
            yield name, b"".join(struct.pack(">3I3d", *item) for item in cells)
        elif isinstance(value, tuple):
            letter = {int: "q", Uint32: "I", float: "d"}[layout_of(field.type).item]
            yield name, struct.pack(f">{len(value)}{letter}", *value)
        else:
            yield name, value


@pytest.mark.filterwarnings("error")  # it only warns of bytes that are left over
@pytest.mark.parametrize(
    "kind",
    [kind for kind in MESSAGES.values() if kind.__name__ not in ON_DISK_OR_NESTED],
    ids=lambda kind: kind.__name__,
)
@settings(max_examples=5)
@given(st.data())
def test_every_message_is_decoded_from_the_dictionary(parse, kind, data):
    message = data.draw(values_of(kind))
    assert decode(encode(message)) == message
    if isinstance(message, events.Event):
        packet = parse(TELEMETRY, encode(events.Logged(7, 1.5, message)))
        assert (packet["Logged_number"], packet["Logged_time"], packet["Logged_event"]) == (7, 1.5, kind.code)
        assert str(message)[0].isupper()
    elif isinstance(message, messages.Command):
        packet = parse(COMMAND, signed := messages.sign_command(message, SigningKey(bytes(32)), SESSION, 9))
        assert (packet["ticket_session"], packet["ticket_count"]) == (SESSION, 9)
        assert packet["signature"] == signed[-64:]
    elif kind.__module__ == test_channel.__name__:
        packet = parse(TEST, encode(message))
    else:
        packet = parse(HAIL if kind is messages.Hail else TELEMETRY, encode(message))
    for name, value in expected(kind.__name__, message):
        assert math.isnan(packet[name]) if value is None else packet[name] == value, name


def test_a_files_packet_is_one_pdu(parse):
    assert parse(FILES, b"a PDU")["cfdp_pdu"] == b"a PDU"


def test_text_that_is_cut_within_a_letter_is_still_decoded(parse):
    packet = parse(TELEMETRY, encode(events.Logged(1, 0.0, events.NoModel("a" + "é" * 900))))
    assert packet["NoModel_reason"] == "a" + "é" * 199


@pytest.mark.parametrize("yamcs_events", [False, True])
def test_the_dictionary_is_valid_by_the_xtce_schema(yamcs_events):
    schema = etree.fromstring((files(space_packet_parser) / "xtce/schemas/SpaceSystem.xsd").read_bytes())
    for remote in schema.xpath("//*[local-name() = 'import' or @ref = 'xml:base']"):  # which we do not use
        remote.getparent().remove(remote)
    etree.XMLSchema(schema).assertValid(etree.fromstring(make_xtce(yamcs_events=yamcs_events)))


@pytest.mark.parametrize("apids", ["1,2,3", "1,2,3,3", "1,2,3,2047", "", "one", "1,2,3,-4"])
def test_apids_that_cannot_be_used_are_refused(tmp_path, apids):
    result = CliRunner().invoke(ground, ["dictionary", "--out", tmp_path / "x.xml", "--apids", apids])
    assert (result.exit_code > 0, "APIDs" in result.stderr, list(tmp_path.iterdir())) == (True, True, [])


def test_every_parameter_has_a_description():
    parameters = etree.fromstring(make_xtce()).xpath("//*[local-name() = 'Parameter']")
    assert [one.get("name") for one in parameters if not one.get("shortDescription")] == []
    assert len(parameters) > 200
