"""What ends a mission early."""

from orbayes.shared.errors import OrbayesError


class MissionFailure(OrbayesError):
    """The flight software stopped, hung, broke a limit or missed a deadline."""


class MemoryExceeded(MissionFailure):
    """The flight software needed more memory than the satellite has."""
