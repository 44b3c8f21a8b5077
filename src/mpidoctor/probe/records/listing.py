"""What one of the stack's own tools printed. It is for the report, not for the judge."""

from dataclasses import dataclass
from typing import Optional


@dataclass(frozen=True)
class Listing:
    """The output of one command on one node."""

    command: str
    text: str
    # Empty for a file that the user gave.
    node: str = ""
    # Why the text may be incomplete.
    problem: Optional[str] = None
