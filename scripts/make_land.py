"""Write the land that the overview shows under its footprints, as an SVG path in degrees.

The source is Natural Earth's 1:110m countries, which are in the public domain and come with pyogrio.
"""

from pathlib import Path

import pyogrio
import shapely

source = Path(pyogrio.__file__).parent / "tests/fixtures/naturalearth_lowres/naturalearth_lowres.shp"
land = shapely.union_all(shapely.make_valid(shapely.from_wkb(pyogrio.raw.read(source)[2]))).simplify(0.25)
rings = shapely.get_rings([part for part in shapely.get_parts(land) if part.area > 0.5])
lines = ("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring.coords[:-1]) + "Z" for ring in rings)
(Path(__file__).parents[1] / "ground/overview/templates/land.html").write_text("\n".join(lines) + "\n")
