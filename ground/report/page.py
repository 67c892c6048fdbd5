"""Self-contained HTML pages, put together from a few kinds of part. All text is escaped."""

import base64
import hashlib
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from orbayes.shared.files import write_whole
from orbayes.shared.formats.description import LandClass

if TYPE_CHECKING:
    from jinja2 import Environment
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Picture:
    """An image as a data URI. `scale` holds the colours and the two end labels of a colour bar."""

    title: str
    source: str
    caption: str = ""
    wide: bool = False
    scale: tuple[Sequence[str], str, str] | None = None


@dataclass(frozen=True)
class Table:
    """Rows of text. A cell that is a class shows its colour beside its name."""

    header: Sequence[str]
    rows: Sequence[Sequence[str | LandClass]]
    caption: str = ""

    def is_numeric(self, column: int) -> bool:
        cells = [row[column] for row in self.rows]
        return column > 0 and all(
            isinstance(cell, str) and len(cell) < 32 and cell[:1] in "+-0123456789" for cell in cells
        )


@dataclass(frozen=True)
class Matrix:
    """Counts from the class of each row to that of each column, shaded by their share of the row."""

    rows: Sequence[LandClass]
    columns: Sequence[LandClass]
    counts: Sequence[Sequence[int]]
    caption: str = ""


@dataclass(frozen=True)
class Headline:
    """A figure in large type."""

    value: str
    label: str
    detail: str = ""


@dataclass(frozen=True)
class Meter:
    """A budget against its use."""

    label: str
    used: float
    limit: float
    text: str


@dataclass(frozen=True)
class Note:
    text: str
    warning: bool = False


# Classes make a legend. A string is what a macro of another package's `templates` gave.
Part = Picture | Table | Matrix | Note | Sequence[Headline] | Sequence[Meter] | Sequence[LandClass] | str


@dataclass(frozen=True)
class Section:
    """Pictures stand side by side; every other part takes the full width."""

    title: str
    parts: Sequence[Part]
    text: str = ""


def picture(figure: "Figure", title: str, caption: str = "", wide: bool = False) -> Picture:
    """A matplotlib figure as a part of a page."""
    from matplotlib import rc_context

    drawing = io.BytesIO()
    with rc_context({"svg.hashsalt": "orbayes"}):  # with no date, the same figure gives the same bytes
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    return Picture(title, data_uri("image/svg+xml", drawing.getvalue()), caption, wide)


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def templates(package: str, **filters: Callable[..., object]) -> "Environment":
    """A package's templates, which can use those of this one."""
    import jinja2  # a flight install has only the parts

    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(each) for each in (package, __package__)])
    found = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    found.filters |= {"kind": _kind, **filters}
    return found


def _kind(part: object) -> str:
    """The name of the macro that shows it."""
    return f"ListOf{_kind(part[0])}" if isinstance(part, list | tuple) else type(part).__name__


def write_page(
    path: Path,
    title: str,
    lede: str,
    sections: Sequence[Section],
    *,
    overwrite: bool = False,
    style: str = "",
    script: str = "",
) -> None:
    """Write one HTML file that fetches nothing. With a `script` it runs that, and may show local images."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    parts = {"title": title, "lede": lede, "sections": sections, "style": style, "script": script}
    page = (
        templates(__package__)
        .get_template("page.html")
        .render(parts, digest=digest, version=version("orbayes"))
    )
    write_whole(Path(path), page.encode(errors="replace"), overwrite=overwrite)
