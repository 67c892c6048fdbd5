"""From a folder of products to the overview's folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from orbayes.ground.maps.products import find_products
from orbayes.ground.overview.captures import CAPTURES, capture_of
from orbayes.ground.overview.catalogue import CATALOGUE, write_catalogue, write_item
from orbayes.ground.overview.fates import read_events
from orbayes.ground.overview.mission import Mission
from orbayes.ground.overview.page import write_overview_page
from orbayes.ground.overview.questions import questions
from orbayes.ground.training.progress import Reporter
from orbayes.shared.errors import OrbayesError
from orbayes.shared.files import check_writable


@dataclass(frozen=True)
class Overview:
    """The page and the catalogue, their count of `products` and of `new` ones, and each `damaged` file."""

    page: Path
    catalogue: Path
    products: int
    new: int
    damaged: Mapping[str, str]


def write_overview(
    downlink: str | PathLike,
    out: str | PathLike,
    *,
    run: str | PathLike | None = None,
    count: int = 32,
    overwrite: bool = False,
    progress: bool = False,
) -> Overview:
    """Write ``index.html``, the maps and ``catalog.json``. Only products that are new to `out` are decoded.

    Parameters
    ----------
    downlink, out
        The folder of products, with ``events.jsonl`` if `contact` filled it, and the folder to write.
    run, count
        The flying model's run, which then chooses the pixels to label, and how many those are.
    overwrite
        Whether to make everything again, and to replace a page or catalogue that is not an overview's.
    progress
        Whether to show it on standard error.

    Raises
    ------
    OrbayesError
        If `downlink` holds neither products nor events, or `run` made none of the products.
    """
    downlink, out = Path(downlink), Path(out)
    if out.resolve() == downlink.resolve():
        raise OrbayesError(f"{out} is the folder of products. Give the overview a folder of its own.")
    page, mark = out / "index.html", out / CAPTURES / ".orbayes"
    for path in (page, out / CATALOGUE):
        check_writable(path, overwrite=overwrite or mark.exists())
    paths, (log, damaged) = find_products([downlink], skip=out), read_events(downlink)
    if not paths and not log:
        raise OrbayesError(f"{downlink} holds no products or events. Name the folder that contact fills.")
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()
    captures, new = [], 0
    with Reporter(shown=progress).stage("Decoding") as advance:
        for done, (name, path) in enumerate(paths.items()):
            advance(done, len(paths))
            try:
                capture, is_new = capture_of(name, path, out, overwrite)
            except OrbayesError as error:
                damaged[name] = str(error)
                continue
            if is_new:
                write_item(capture, out)
            captures.append(capture)
            new += is_new
    mission = Mission.of(captures, log)
    in_order = [entry.product for entry in mission.entries if entry.product]
    asked = questions(in_order, paths, count, None if run is None else Path(run))
    write_catalogue(in_order, out)
    write_overview_page(page, mission, asked, damaged)
    return Overview(page, out / CATALOGUE, len(captures), new, damaged)
