"""What a mission chooses for its link. Both ends must be given the same."""

from dataclasses import dataclass

from orbayes.shared.errors import OrbayesError
from orbayes.shared.link.frames import Apid

SETTABLE_APIDS = (Apid.HAIL, Apid.COMMAND, Apid.TELEMETRY, Apid.FILES)
_IDLE_APID = 2047
_MOST_ENTITIES = 2**32


@dataclass(frozen=True)
class LinkSettings:
    """The link's addresses, and the checksum of the files that this end sends.

    Parameters
    ----------
    apids
        The APIDs of hails, commands, telemetry and files.
    ground_entity, satellite_entity
        CFDP entity ids.
    checksum
        ``modular``, ``crc32``, ``crc32c`` or ``null``. Files that arrive may have any of these.
    pdu_crc
        Whether each PDU that this end sends has a CRC. One that arrives may have one or not.
    """

    apids: tuple[int, ...] = tuple(map(int, SETTABLE_APIDS))
    ground_entity: int = 1
    satellite_entity: int = 2
    checksum: str = "modular"
    pdu_crc: bool = False

    def __post_init__(self) -> None:
        usable = {apid for apid in self.apids if 0 <= apid < _IDLE_APID}
        if not len(usable) == len(self.apids) == len(SETTABLE_APIDS):
            raise OrbayesError(
                f"The APIDs are {','.join(map(str, self.apids))}. Give four different ones from 0 to "
                f"{_IDLE_APID - 1}: for hails, commands, telemetry and files."
            )
        entities = {self.ground_entity, self.satellite_entity}
        if len(entities) < 2 or not all(0 <= entity < _MOST_ENTITIES for entity in entities):
            raise OrbayesError(
                f"The ground is entity {self.ground_entity} and the satellite {self.satellite_entity}. "
                f"Give two different ids from 0 to {_MOST_ENTITIES - 1}."
            )

    def apid(self, purpose: Apid) -> int:
        return self.apids[SETTABLE_APIDS.index(purpose)] if purpose in SETTABLE_APIDS else purpose

    def purpose(self, apid: int) -> Apid | None:
        """What packets with this APID carry, or None if they are not for this link."""
        if apid in self.apids:
            return SETTABLE_APIDS[self.apids.index(apid)]
        return Apid.TEST if apid == Apid.TEST else None


USUAL_LINK = LinkSettings()
