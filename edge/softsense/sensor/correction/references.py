"""A reference is a real measurement of the target: a lab result, or an analyser's reading."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class Reference:
    """One measurement of the target. Both times are milliseconds since 1970 UTC.

    Another reference for the same sample time takes this one's place, and one whose value is NaN retracts it.
    """

    time: int  # when the sample was taken
    value: float
    reported: int  # when the result became known


class ReferenceStatus(StrEnum):
    """What became of a reference. The manual calls this its fate, and recordings store these words."""

    USED = "used"  # It counts in full.
    LIMITED = "limited"  # It lay far from the estimate, and counts for less.
    DOUBTED = "doubted"  # It lay so far out that it changes nothing until others agree with it.
    REPEATED = "repeated"  # The same value had been given for the same sample time.
    RETRACTED = "retracted"  # It took back an earlier one.
    UNMATCHED = "unmatched"  # There is no sound estimate for its sample time.
    CHECKED = "checked"  # An analyser's readings have overtaken this lab result, so it only checks the analyser.
    STUCK = "stuck"  # It is a reading of an analyser that has stopped following the plant.
    SUPERSEDED = "superseded"  # So many newer references are in that it can no longer be added.


class ReferenceResult(NamedTuple):
    """A reference, and what the sensor made of it."""

    reference: Reference
    status: ReferenceStatus
    estimate: float  # for its sample time, as corrected by earlier references; NaN where none was compared
    from_analyser: bool
    disagrees: bool = False  # whether it lay far outside the interval, which makes the estimates uncertain
