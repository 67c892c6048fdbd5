"""Where the public data sets lie. They are not part of the project."""

import os
from pathlib import Path

REFERENCE_DATA = Path(os.environ.get("ORBAYES_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
