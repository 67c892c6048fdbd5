"""What both ends of the link agree on: file formats, packets, units and errors."""

from orbayes.shared.description import Band, Description, LandClass
from orbayes.shared.errors import OrbayesError

__all__ = ["Band", "Description", "LandClass", "OrbayesError"]
