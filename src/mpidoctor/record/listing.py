"""What one of the stack's own tools printed. It is for the report, not for the judge."""

from typing import Optional

from msgspec import Struct


class Listing(Struct, frozen=True, kw_only=True, omit_defaults=True):
    # Empty for a file that the user gave.
    node: str = ""
    command: str
    text: str
    # Why the text may be incomplete.
    problem: Optional[str] = None
