"""The link's messages in XTCE 1.2, for a control centre. It is derived from their dataclasses."""

import inspect
import json
import re
import string
import tomllib
from dataclasses import fields
from importlib.resources import files
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from spacepackets.ccsds.spacepacket import PacketType

from orbayes.shared.formats.keys import SIGNATURE_BYTES
from orbayes.shared.link import test_channel
from orbayes.shared.link.encoding import (
    LINK_VERSION,
    MESSAGES,
    MOST_TEXT_BYTES,
    Layout,
    Message,
    encode,
    layout_of,
)
from orbayes.shared.link.events import KINDS, Event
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
# By `struct`'s letter: the type's name, its kind, the kind of its encoding, and the attributes of that.
_NUMBERS = {
    "q": ("int64", "Integer", "Integer", {"sizeInBits": "64", "encoding": "twosComplement"}),
    "d": ("float64", "Float", "Float", {"sizeInBits": "64"}),
    "?": ("bool", "Boolean", "Integer", {"sizeInBits": "8"}),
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
    SubElement(root, "Header", version=str(LINK_VERSION), validationStatus="Released")
    telemetry = SubElement(root, "TelemetryMetaData")
    _Packets(telemetry).describe(settings)
    if yamcs_events:
        algorithms = SubElement(telemetry, "AlgorithmSet")
        for kind in KINDS.values():
            _add_event_algorithm(algorithms, kind)
    _add_hail_command(SubElement(root, "CommandMetaData"), settings)
    indent(root)
    return tostring(root, "utf-8", xml_declaration=True) + b"\n"


class _Packets:
    """A container for each message, named as its class is. Its parameters are ``Class_field``."""

    def __init__(self, telemetry: Element) -> None:
        self._types = SubElement(telemetry, "ParameterTypeSet")
        self._parameters = SubElement(telemetry, "ParameterSet")
        self._containers = SubElement(telemetry, "ContainerSet")
        self._named: set[str] = set()

    def describe(self, settings: LinkSettings) -> None:
        header = [self._unsigned(name, bits) for name, bits in _PRIMARY_HEADER.items()]
        self._container("CCSDSPacket", header, abstract=True)
        start = [self._unsigned("link_version", 8), self._unsigned("message_code", 8)]
        ticket = [self._binary("ticket_session", SESSION_BYTES), self._unsigned("ticket_count", 32)]
        test_messages = [kind for kind in MESSAGES.values() if kind.__module__ == test_channel.__name__]
        for purpose, entries, kinds, ending in (
            (Apid.HAIL, start, [Hail], []),
            (Apid.COMMAND, ticket + start, _kinds_of(Command), [self._binary("signature", SIGNATURE_BYTES)]),
            (Apid.TELEMETRY, start, _kinds_of(Telemetry), []),
            (Apid.TEST, start, test_messages, []),
        ):
            if settings.purpose(settings.apid(purpose)) == purpose:  # the test APID may have another use
                name = f"{purpose.name.title()}Packet"
                self._container(name, entries, "CCSDSPacket", {"apid": settings.apid(purpose)}, abstract=True)
                for kind in kinds:
                    self._message(
                        kind, name, {"link_version": LINK_VERSION, "message_code": kind.code}, ending
                    )
        pdu = self._binary("cfdp_pdu", "packet_length", extra_bytes=1)
        self._container("FilesPacket", [pdu], "CCSDSPacket", {"apid": settings.apid(Apid.FILES)})

    def _message(self, kind: Any, base: str, when: dict[str, int], ending: list[str]) -> None:
        name, last = kind.__name__, list(_layouts(kind).values())[-1:]
        choices = _kinds_of(last[0].kind) if last and last[0].has_code else []
        entries = self._fields(name, kind)
        summary = getattr(kind, "text", None) or (inspect.getdoc(kind) or "").splitlines()[0]
        self._container(name, entries + ending, base, when, abstract=bool(choices), summary=summary)
        for choice in choices:
            self._message(choice, name, {entries[-1]: choice.code}, ending)

    def _fields(self, prefix: str, kind: Any) -> list[str]:
        entries = []
        for field, layout in _layouts(kind).items():
            name = f"{prefix}_{field}"
            bits, letter = 8 * layout.number.size, layout.number.format[-1]
            if layout.is_message and not layout.has_code:
                entries += self._fields(name, layout.kind)
            elif layout.has_length:
                length = self._unsigned(f"{name}_length", bits)
                entries += [length, (self._text if layout.kind is str else self._binary)(name, length)]
            elif letter in _NUMBERS:
                entries.append(self._number(name, *_NUMBERS[letter]))
            else:
                entries.append(self._unsigned(name, bits))
        return entries

    def _container(
        self,
        name: str,
        entries: list[str],
        base: str = "",
        when: dict[str, int] | None = None,
        *,
        abstract: bool = False,
        summary: str = "",
    ) -> None:
        container = SubElement(
            self._containers, "SequenceContainer", name=name, abstract=str(abstract).lower()
        )
        if summary:
            container.set("shortDescription", summary)
        listed = SubElement(container, "EntryList")
        for entry in entries:
            SubElement(listed, "ParameterRefEntry", parameterRef=entry)
        if base:
            inherited = SubElement(container, "BaseContainer", containerRef=base)
            comparisons = _nest(inherited, "RestrictionCriteria", "ComparisonList")
            for parameter, value in (when or {}).items():
                SubElement(comparisons, "Comparison", parameterRef=parameter, value=str(value))

    def _parameter(self, name: str, type_name: str, tag: str, **attributes: str) -> Element:
        """Returns the element of its type, which is thrown away if the type is described already."""
        about = {"name": name, "parameterTypeRef": type_name, "shortDescription": _meaning(name)}
        SubElement(self._parameters, "Parameter", about)
        described = Element(tag, {"name": type_name, **attributes})
        if type_name not in self._named:
            self._named.add(type_name)
            self._types.append(described)
        return described

    def _unsigned(self, name: str, bits: int) -> str:
        described = self._parameter(name, f"uint{bits}", "IntegerParameterType", signed="false")
        SubElement(described, "IntegerDataEncoding", sizeInBits=str(bits), encoding="unsigned")
        return name

    def _number(self, name: str, type_name: str, kind: str, stored: str, encoding: dict[str, str]) -> str:
        size = {} if kind == "Boolean" else {"sizeInBits": "64"}
        described = self._parameter(name, type_name, f"{kind}ParameterType", **size)
        SubElement(described, f"{stored}DataEncoding", encoding)
        return name

    def _text(self, name: str, length: str) -> str:
        described = self._parameter(name, f"{name}_type", "StringParameterType")
        encoding = SubElement(described, "StringDataEncoding", encoding="UTF-8")
        _add_length(SubElement(encoding, "Variable", maxSizeInBits=str(8 * MOST_TEXT_BYTES)), length)
        return name

    def _binary(self, name: str, length: int | str, extra_bytes: int = 0) -> str:
        """`length` is in bytes, or names the parameter that holds it."""
        size = _nest(
            self._parameter(name, f"{name}_type", "BinaryParameterType"), "BinaryDataEncoding", "SizeInBits"
        )
        if isinstance(length, int):
            SubElement(size, "FixedValue").text = str(8 * length)
        else:
            _add_length(size, length, extra_bytes)
        return name


def _meaning(name: str) -> str:
    words = name.split("_")
    known = filter(None, (_MEANINGS.get("_".join(words[start:])) for start in range(len(words))))
    return str(next(known, f"The bytes of {name[:-7]}." * name.endswith("_length")))


def _layouts(kind: Any) -> dict[str, Layout]:
    annotations: dict[str, Any] = {field.name: field.type for field in fields(kind)}
    return {name: layout_of(annotation) for name, annotation in annotations.items()}


def _kinds_of(base: type[Message]) -> list[type[Message]]:
    return [kind for _, kind in sorted(MESSAGES.items()) if issubclass(kind, base)]


def _nest(parent: Element, *tags: str) -> Element:
    for tag in tags:
        parent = SubElement(parent, tag)
    return parent


def _add_length(parent: Element, length: str, extra_bytes: int = 0) -> None:
    value = SubElement(parent, "DynamicValue")
    SubElement(value, "ParameterInstanceRef", parameterRef=length)
    SubElement(value, "LinearAdjustment", slope="8", intercept=str(8 * extra_bytes))


def _add_hail_command(commands: Element, settings: LinkSettings) -> None:
    """The only packet that a control centre can make without the key, files apart."""
    argument_type = SubElement(
        SubElement(commands, "ArgumentTypeSet"), "IntegerArgumentType", name="uint32", signed="false"
    )
    SubElement(argument_type, "IntegerDataEncoding", sizeInBits="32", encoding="unsigned")
    summary = "Asks for a status. Bit i of wanted also asks for the event numbered first_event + i."
    command = SubElement(
        SubElement(commands, "MetaCommandSet"), "MetaCommand", name="Hail", shortDescription=summary
    )
    arguments = SubElement(command, "ArgumentList")
    entries = SubElement(SubElement(command, "CommandContainer", name="HailCommand"), "EntryList")
    packet = packet_in(FrameWriter(PacketType.TC).frame(settings.apid(Apid.HAIL), encode(Hail())))
    start = packet[: -sum(layout.number.size for layout in _layouts(Hail).values())]
    SubElement(
        entries, "FixedValueEntry", name="header", binaryValue=start.hex(), sizeInBits=str(8 * len(start))
    )
    for field in fields(Hail):
        SubElement(arguments, "Argument", name=field.name, argumentTypeRef="uint32", initialValue="0")
        SubElement(entries, "ArgumentRefEntry", argumentRef=field.name)


def _add_event_algorithm(algorithms: Element, kind: type[Event]) -> None:
    """The event's values are only ever joined to its sentence, so they stay text."""
    name, inputs = kind.__name__, {"event_number": "Logged_number", "event_code": "Logged_event"}
    parts = ['(event_number.value > 0 ? "#" + event_number.value + " " : "")']
    for words, field, style, _ in string.Formatter().parse(kind.text):
        parts.append(json.dumps(words))
        if field:
            inputs[f"field_{field}"] = f"{name}_{field}"
            parts.append(_formatted(f"field_{field}.value", style or ""))
    algorithm = SubElement(algorithms, "CustomAlgorithm", name=f"log_{name}")
    sentence = " + ".join(parts)
    severity = "warning" if kind.warning else "info"
    script = (
        f'if (event_code.value == {kind.code}) EventLog.{severity}("orbayes", "{kind.kind}", {sentence});'
    )
    SubElement(algorithm, "AlgorithmText", language="JavaScript").text = script
    listed = SubElement(algorithm, "InputSet")
    for input_name, parameter in inputs.items():
        SubElement(listed, "InputParameterInstanceRef", parameterRef=parameter, inputName=input_name)
    trigger = list(inputs.values())[-1]
    SubElement(SubElement(algorithm, "TriggerSet"), "OnParameterUpdateTrigger", parameterRef=trigger)


def _formatted(value: str, style: str) -> str:
    """JavaScript for a value in a Python format, as far as digits after the point go."""
    if not (fixed := re.fullmatch(r",?\.(\d)([f%])", style)):
        return value
    digits = f"toFixed({fixed[1]})"
    return f'(100 * {value}).{digits} + "%"' if fixed[2] == "%" else f"Number({value}).{digits}"
