"""The on-board software: inference, slots and the service."""

from orbayes.flight.core.calls import NO_DATA, UNKNOWN
from orbayes.flight.core.capture import Capture
from orbayes.flight.core.downlink import ProductSummary, write_product
from orbayes.flight.core.findings import Findings
from orbayes.flight.core.inference import Classification, classify, measure
from orbayes.flight.core.model import Model
from orbayes.flight.core.patches import Patch
from orbayes.flight.core.product import Product, Spectra, read_product
from orbayes.flight.core.raw import RawCube, RawSummary, read_raw, write_raw
from orbayes.flight.core.sensor import Correction
from orbayes.flight.core.settings import Prior, Smoothing
from orbayes.flight.core.smoothing import smooth
from orbayes.flight.core.stream import RowStream

__all__ = [
    "NO_DATA",
    "UNKNOWN",
    "Capture",
    "Classification",
    "Correction",
    "Findings",
    "Model",
    "Patch",
    "Prior",
    "Product",
    "ProductSummary",
    "RawCube",
    "RawSummary",
    "RowStream",
    "Smoothing",
    "Spectra",
    "classify",
    "measure",
    "read_product",
    "read_raw",
    "smooth",
    "write_product",
    "write_raw",
]
