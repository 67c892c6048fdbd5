"""What both ends of the link agree on: file formats, packets, units and errors."""

from orbayes.shared.errors import (
    BandMismatchError,
    BudgetError,
    FileFormatError,
    LabelError,
    NewerFormatError,
    OrbayesError,
    OutputExistsError,
)
from orbayes.shared.formats.annotations import LayerSize
from orbayes.shared.formats.description import Band, Description, LandClass
from orbayes.shared.navigation.places import Places

__all__ = [
    "Band",
    "BandMismatchError",
    "BudgetError",
    "Description",
    "FileFormatError",
    "LabelError",
    "LandClass",
    "LayerSize",
    "NewerFormatError",
    "OrbayesError",
    "OutputExistsError",
    "Places",
]
