"""What a reading of job output found, before any judging."""

from typing import Optional

from msgspec import Struct

from mpidoctor.record.diagnosis import Evidence, Note


class Hit(Struct):
    """Every occurrence of one message, folded into its first."""

    # A signature's id, or None when the message only names a call and an errno.
    signature: Optional[str]
    text: str
    source: str
    line: int
    # Tells apart the messages of a thread that was flattened onto one line.
    piece: int = 0
    call: Optional[str] = None
    errno: Optional[str] = None
    # Which of the call's outcomes fits the message.
    outcome: Optional[int] = None
    size_bytes: Optional[int] = None
    facts: dict[str, str] = {}
    count: int = 1
    hosts: set[str] = set()
    debug_level: bool = False

    @property
    def place(self) -> tuple[str, int, int]:
        return self.source, self.line, self.piece


class LogEvidence(Struct):
    """Hits in the order of their first occurrence, and how the job was started."""

    hits: list[Hit] = []
    # Environment variables; an MCA parameter stands as OMPI_MCA_name.
    settings: dict[str, str] = {}
    facts: dict[str, str] = {}
    suspicious: list[Evidence] = []
    notes: list[Note] = []
    # Where a launcher's command line stands, as a log's name and a line.
    launches: list[tuple[str, int]] = []
    # The files that were read.
    paths: list[str] = []
