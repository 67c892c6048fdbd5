"""Claims that passed or failed, and their JUnit XML, which every CI system shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from orbayes.ground.report.tables import plain


@dataclass(frozen=True)
class Check:
    """A claim that is not `shown` has not `passed`, but only for want of evidence."""

    claim: str
    passed: bool
    detail: str
    shown: bool = True

    @property
    def outcome(self) -> str:
        return "pass" if self.passed else "FAIL" if self.shown else "NOT SHOWN"


def junit_xml(suite_name: str, checks: Sequence[Check], seconds: float) -> bytes:
    """XML cannot hold control characters even when escaped, and a crashing target may print some."""
    name = plain(suite_name)
    totals = {
        "name": name,
        "tests": str(len(checks)),
        "failures": str(sum(not check.passed for check in checks)),
        "errors": "0",
        "time": f"{seconds:.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals)
    for check in checks:
        case = SubElement(suite, "testcase", classname=name, name=plain(check.claim))
        detail = plain(check.detail if check.shown else f"Not shown. {check.detail}")
        note = SubElement(case, "system-out") if check.passed else SubElement(case, "failure", message=detail)
        note.text = detail
    indent(root)
    return tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"
