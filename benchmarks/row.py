"""One line of the comparison."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    unit: str
    ours: float
    peer_name: str
    peer: float
    ratio: float
    agreement: str
