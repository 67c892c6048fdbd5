"""``orbayes navigate``"""

import math
from pathlib import Path

import click

from orbayes.shared.cli.options import OUTPUT, PATH, Quantity, finish, overwrite_option
from orbayes.shared.errors import OrbayesError


def _degrees(text: str) -> list[float]:
    try:
        values = [float(part) for part in text.split(":")]
    except ValueError:
        values = [math.nan]
    if not all(map(math.isfinite, values)):
        raise OrbayesError(f"{text!r} is no angle. Give degrees, such as 20.5, or 25:0:-25 for a slew.")
    return values


_ANGLE = Quantity("degrees", _degrees)


@click.command()
@click.argument("header", metavar="[CAPTURE.hdr]", type=PATH, required=False)
@click.option(
    "--tle", type=PATH, required=True, help="A file that ends in the orbit's two lines of elements."
)
@click.option("--start", metavar="TIME", help="Of row 0, in UTC. [default: the header's acquisition time]")
@click.option("--rows", type=click.IntRange(1, 2**30), metavar="N", help="[default: the header's lines]")
@click.option(
    "--frame-rate", type=click.FloatRange(0.01, 1e6), required=True, metavar="HZ", help="Rows a second."
)
@click.option("--roll", type=_ANGLE, default="0", help="Above 0 the camera looks left of the orbit.")
@click.option("--pitch", type=_ANGLE, default="0", help="Above 0 it looks ahead.")
@click.option("--yaw", type=_ANGLE, default="0", help="Clockwise from above. At 0 columns rise to the right.")
@click.option("--out", type=OUTPUT, required=True, metavar="NAME.nav", help="The navigation file.")
@overwrite_option
def navigate(
    header: Path | None,
    tle: Path,
    start: str | None,
    rows: int | None,
    frame_rate: float,
    out: Path,
    overwrite: bool,
    **angles: list[float],
) -> None:
    """Make a capture's navigation file from an orbit and an attitude.

    The camera is turned by the yaw, then the pitch, then the roll. For a slew, give an angle's values at even
    steps from the first row to the last, as in --pitch 25:0:-25.
    """
    import numpy as np

    from orbayes.ground.orbits import predict_track
    from orbayes.shared.files import read_at_most, write_whole
    from orbayes.shared.formats import envi
    from orbayes.shared.navigation.earth import degrees_of
    from orbayes.shared.navigation.track import parse_time

    entries = envi.header_entries(envi.header_bytes(header)) if header else {}
    start, lines = start or entries.get("acquisition time"), entries.get("lines", "")
    rows = rows or (int(lines) if lines.isdecimal() else 0)
    if not start or not rows or math.isnan(frame_rate):
        raise click.UsageError("Give --start and --rows, or a header with `acquisition time` and `lines`.")
    try:
        first = parse_time(start)
    except ValueError as error:
        raise OrbayesError(f"{start!r} is no time. Pass one like --start 2027-03-01T10:15:00.25Z.") from error
    elements = read_at_most(tle, 2**12, "TLE").decode("utf-8-sig", errors="replace")
    track = predict_track(elements, first, rows, frame_rate, [angles[a] for a in ("roll", "pitch", "yaw")])
    seen = track.normals(np.r_[(rows - 1) / 2, track.rows], np.zeros(1))[:, 0]
    if not np.isfinite(seen).all():
        raise OrbayesError("With these angles the camera looks past the Earth. Check --roll and --pitch.")
    write_whole(out, track.as_text().encode(), overwrite=overwrite)
    longitude, latitude = (round(float(degrees), 5) for degrees in degrees_of(seen[0]))
    finish(
        {"navigation": out, "rows": rows, "longitude": longitude, "latitude": latitude},
        f"Wrote {out}: {rows:,} rows, centred on latitude {latitude} and longitude {longitude}.",
    )
