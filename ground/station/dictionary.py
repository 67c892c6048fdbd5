"""The link's messages in XTCE 1.2, for a control centre. It is derived from their dataclasses."""

import inspect
import json
import string
import tomllib
from dataclasses import fields
from importlib.resources import files
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from spacepackets.ccsds.spacepacket import PacketType

from orbayes.shared.formats.keys import SIGNATURE_BYTES
from orbayes.shared.link import test_channel
from orbayes.shared.link.encoding import LINK_VERSION, MESSAGES, MOST_TEXT_BYTES, Message, encode, layout_of
from orbayes.shared.link.events import KINDS, Event, Logged
from orbayes.shared.link.frames import Apid, FrameWriter, packet_in
from orbayes.shared.link.messages import SESSION_BYTES, Command, Hail, Telemetry
from orbayes.shared.link.settings import USUAL_LINK, LinkSettings

_XTCE = "http://www.omg.org/spec/XTCE/20180204"
_SCHEMA = "https://www.omg.org/spec/XTCE/20180204/SpaceSystem.xsd"
_PRIMARY_HEADER = {
    "packet_version": 3,
    "packet_type": 1,
    "secondary_header": 1,
    "apid": 11,
    "sequence_flags": 2,
    "sequence_count": 14,
    "packet_length": 16,
}
_MEANINGS = tomllib.loads((files(__package__) / "parameters.toml").read_text())


def make_xtce(settings: LinkSettings = USUAL_LINK, *, yamcs_events: bool = False) -> bytes:
    """The dictionary of every packet, up and down, as the space system ``orbayes``.

    Parameters
    ----------
    settings
        Of these, the APIDs are in the dictionary.
    yamcs_events
        Add algorithms by which Yamcs writes each event into its event log, as a sentence.
    """
    namespaces = {"xmlns": _XTCE, "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance"}
    root = Element("SpaceSystem", {**namespaces, "xsi:schemaLocation": f"{_XTCE} {_SCHEMA}"}, name="orbayes")
    _add(root, "Header", version=LINK_VERSION, validationStatus="Released")
    telemetry = _add(root, "TelemetryMetaData")
    _Packets(telemetry).describe(settings)
    if yamcs_events:
        algorithms = _add(telemetry, "AlgorithmSet")
        for kind in KINDS.values():
            _add_event_algorithm(algorithms, kind)
    _add_hail_command(_add(root, "CommandMetaData"), settings)
    indent(root)
    return tostring(root, "utf-8", xml_declaration=True) + b"\n"


class _Packets:
    """A container for each message, named as its class is. Its parameters are ``Class_field``."""

    def __init__(self, telemetry: Element) -> None:
        self._types = _add(telemetry, "ParameterTypeSet")
        self._parameters = _add(telemetry, "ParameterSet")
        self._containers = _add(telemetry, "ContainerSet")

    def describe(self, settings: LinkSettings) -> None:
        header = [self._number(name, bits) for name, bits in _PRIMARY_HEADER.items()]
        self._container("CCSDSPacket", header, abstract="true")
        start = [self._number("link_version", 8), self._number("message_code", 8)]
        ticket = [self._binary("ticket_session", SESSION_BYTES), self._number("ticket_count", 32)]
        test_messages = [kind for kind in MESSAGES.values() if kind.__module__ == test_channel.__name__]
        for purpose, entries, kinds, ending in (
            (Apid.HAIL, start, [Hail], []),
            (Apid.COMMAND, ticket + start, _kinds_of(Command), [self._binary("signature", SIGNATURE_BYTES)]),
            (Apid.TELEMETRY, start, _kinds_of(Telemetry), []),
            (Apid.TEST, start, test_messages, []),
        ):
            if settings.purpose(settings.apid(purpose)) == purpose:  # the test APID may have another use
                name = f"{purpose.name.title()}Packet"
                packet = self._container(name, entries, abstract="true")
                _inherit(packet, "CCSDSPacket", apid=settings.apid(purpose))
                for kind in kinds:
                    message = self._message(kind, ending)
                    _inherit(message, name, link_version=LINK_VERSION, message_code=kind.code)
        pdu = self._binary("cfdp_pdu", "packet_length", extra_bytes=1)
        _inherit(self._container("FilesPacket", [pdu]), "CCSDSPacket", apid=settings.apid(Apid.FILES))

    def _message(self, kind: Any, ending: list[str]) -> Element:
        name, entries = kind.__name__, self._fields(kind.__name__, kind)
        summary = getattr(kind, "text", None) or (inspect.getdoc(kind) or "").splitlines()[0]
        container = self._container(name, entries + ending, shortDescription=summary)
        if kind is Logged:
            container.set("abstract", "true")
            for event in _kinds_of(Event):
                _inherit(self._message(event, ending), name, Logged_event=event.code)
        return container

    def _fields(self, prefix: str, kind: Any) -> list[str]:
        entries = []
        field: Any
        for field in fields(kind):
            name, layout = f"{prefix}_{field.name}", layout_of(field.type)
            if layout.is_message and not layout.has_code:
                entries += self._fields(name, layout.kind)
            elif layout.has_length:
                length = self._number(f"{name}_length", 8 * layout.number.size)
                entries += [length, (self._text if layout.kind is str else self._binary)(name, length)]
            else:
                entries.append(self._number(name, 8 * layout.number.size, layout.number.format[-1]))
        return entries

    def _container(self, name: str, entries: list[str], **attributes: str) -> Element:
        container = _add(self._containers, "SequenceContainer", name=name, **attributes)
        listed = _add(container, "EntryList")
        for entry in entries:
            _add(listed, "ParameterRefEntry", parameterRef=entry)
        return container

    def _parameter(self, name: str, kind: str, **attributes: object) -> Element:
        """Returns the element of its type."""
        about = {"parameterTypeRef": f"{name}_type", "shortDescription": _meaning(name)}
        _add(self._parameters, "Parameter", name=name, **about)
        return _add(self._types, f"{kind}ParameterType", name=f"{name}_type", **attributes)

    def _number(self, name: str, bits: int, letter: str = "B") -> str:
        """`letter` is `struct`'s."""
        if letter == "d":
            _add(self._parameter(name, "Float", sizeInBits=bits), "FloatDataEncoding", sizeInBits=bits)
        elif letter == "q":
            signed = self._parameter(name, "Integer", sizeInBits=bits)
            _add(signed, "IntegerDataEncoding", sizeInBits=bits, encoding="twosComplement")
        elif letter == "?":
            _add(self._parameter(name, "Boolean"), "IntegerDataEncoding", sizeInBits=bits)
        else:
            unsigned = self._parameter(name, "Integer", signed="false")
            _add(unsigned, "IntegerDataEncoding", sizeInBits=bits, encoding="unsigned")
        return name

    def _text(self, name: str, length: str) -> str:
        encoding = _add(self._parameter(name, "String"), "StringDataEncoding", encoding="UTF-8")
        _add_length(_add(encoding, "Variable", maxSizeInBits=8 * MOST_TEXT_BYTES), length)
        return name

    def _binary(self, name: str, length: int | str, extra_bytes: int = 0) -> str:
        """`length` is in bytes, or names the parameter that holds it."""
        size = _add(self._parameter(name, "Binary"), "BinaryDataEncoding/SizeInBits")
        if isinstance(length, int):
            _add(size, "FixedValue").text = str(8 * length)
        else:
            _add_length(size, length, extra_bytes)
        return name


def _meaning(name: str) -> str:
    words = name.split("_")
    known = filter(None, (_MEANINGS.get("_".join(words[start:])) for start in range(len(words))))
    return str(next(known, f"The bytes of {name[:-7]}." * name.endswith("_length")))


def _kinds_of(base: type[Message]) -> list[type[Message]]:
    return [kind for _, kind in sorted(MESSAGES.items()) if issubclass(kind, base)]


def _add(element: Element, path: str, /, **attributes: object) -> Element:
    """Nest the tags of `path` in `element`. The innermost gets the attributes, and is returned."""
    for tag in path.split("/"):
        element = SubElement(element, tag)
    element.attrib = {key: str(value) for key, value in attributes.items()}
    return element


def _inherit(container: Element, base: str, **when: int) -> None:
    listed = _add(_add(container, "BaseContainer", containerRef=base), "RestrictionCriteria/ComparisonList")
    for parameter, value in when.items():
        _add(listed, "Comparison", parameterRef=parameter, value=value)


def _add_length(parent: Element, length: str, extra_bytes: int = 0) -> None:
    value = _add(parent, "DynamicValue")
    _add(value, "ParameterInstanceRef", parameterRef=length)
    _add(value, "LinearAdjustment", slope=8, intercept=8 * extra_bytes)


def _add_hail_command(commands: Element, settings: LinkSettings) -> None:
    """The only packet that a control centre can make without the key, files apart."""
    uint32 = _add(commands, "ArgumentTypeSet/IntegerArgumentType", name="uint32", signed="false")
    _add(uint32, "IntegerDataEncoding", sizeInBits=32, encoding="unsigned")
    summary = "Asks for a status. Bit i of wanted also asks for the event numbered first_event + i."
    command = _add(commands, "MetaCommandSet/MetaCommand", name="Hail", shortDescription=summary)
    arguments = _add(command, "ArgumentList")
    entries = _add(_add(command, "CommandContainer", name="HailCommand"), "EntryList")
    packet = packet_in(FrameWriter(PacketType.TC).frame(settings.apid(Apid.HAIL), encode(Hail())))
    start = packet[: -4 * len(fields(Hail))]  # each is a uint32
    _add(entries, "FixedValueEntry", name="header", binaryValue=start.hex(), sizeInBits=8 * len(start))
    for field in fields(Hail):
        _add(arguments, "Argument", name=field.name, argumentTypeRef="uint32", initialValue=0)
        _add(entries, "ArgumentRefEntry", argumentRef=field.name)


def _add_event_algorithm(algorithms: Element, kind: type[Event]) -> None:
    """The event's values are only ever joined to its sentence, so they stay text."""
    name, inputs = kind.__name__, {"event_number": "Logged_number", "event_code": "Logged_event"}
    parts = ['(event_number.value > 0 ? "#" + event_number.value + " " : "")']
    for words, field, style, _ in string.Formatter().parse(kind.text):
        parts.append(json.dumps(words))
        if field:
            inputs[f"field_{field}"] = f"{name}_{field}"
            value = f"field_{field}.value"
            parts.append(f'(100 * {value}).toFixed(1) + "%"' if style == ".1%" else value)
    algorithm = _add(algorithms, "CustomAlgorithm", name=f"log_{name}")
    severity = "warning" if kind.warning else "info"
    call = f'EventLog.{severity}("orbayes", "{kind.kind}", {" + ".join(parts)})'
    script = _add(algorithm, "AlgorithmText", language="JavaScript")
    script.text = f"if (event_code.value == {kind.code}) {call};"
    listed = _add(algorithm, "InputSet")
    for input_name, parameter in inputs.items():
        _add(listed, "InputParameterInstanceRef", parameterRef=parameter, inputName=input_name)
    _add(algorithm, "TriggerSet/OnParameterUpdateTrigger", parameterRef=list(inputs.values())[-1])
