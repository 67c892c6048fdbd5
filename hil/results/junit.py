"""The verdict as JUnit XML, which every CI system shows."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from orbayes.hil.results.result import Result


def junit_xml(result: Result) -> bytes:
    name = _legal(result.scenario.name)
    totals = {
        "name": name,
        "tests": str(len(result.checks)),
        "failures": str(sum(not check.passed for check in result.checks)),
        "errors": "0",
        "time": f"{result.wall_seconds:.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals)
    for check in result.checks:
        case = SubElement(suite, "testcase", classname=name, name=_legal(check.claim))
        detail = _legal(check.detail)
        note = SubElement(case, "system-out") if check.passed else SubElement(case, "failure", message=detail)
        note.text = detail
    indent(root)
    return tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"


def _legal(text: str) -> str:
    """XML cannot hold control characters even when escaped, and a crashing target may print some."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
