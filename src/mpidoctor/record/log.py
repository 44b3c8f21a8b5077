"""What a reading of job output found, before any judging."""

from typing import Literal, Optional

from msgspec import Struct

from mpidoctor.record.diagnosis import Note


class Hit(Struct):
    """Every occurrence of one message, folded into its first."""

    # A signature's id, or None when the message is read by its words.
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
    # The rank that the first occurrence names.
    rank: Optional[int] = None
    # Of the last occurrence in the same log.
    last_line: int = 0
    # Only its words suggest the call, and no errno or size bears that out.
    is_guess: bool = False
    # It is only a warning, or says how the program goes on.
    is_mild: bool = False

    @property
    def place(self) -> tuple[str, int, int]:
        return self.source, self.line, self.piece


class Complaint(Struct, frozen=True):
    """A line that sounds like a failure, whether or not a signature knows it."""

    text: str
    source: str
    line: int
    # It says that the job ends, as "fatal" does; the rest may be warnings.
    is_grave: bool
    # program: the input or the numerics. open, allocate: that operation failed.
    # unable: something failed, and the line does not say what.
    subject: Optional[Literal["program", "open", "allocate", "unable"]]


class LogEvidence(Struct):
    """Hits in the order of their first occurrence, and how the job was started."""

    hits: list[Hit] = []
    # Environment variables; an MCA parameter stands as OMPI_MCA_name.
    settings: dict[str, str] = {}
    facts: dict[str, str] = {}
    complaints: list[Complaint] = []
    notes: list[Note] = []
    # Where a launcher's command line stands, as a log's name and a line.
    launches: list[tuple[str, int]] = []
    # The text of those command lines, in the same order.
    launch_lines: list[str] = []
    # The files that were read.
    paths: list[str] = []

    @property
    def only_launch_line(self) -> str:
        """Empty when there are several, since the one that failed is not known."""
        return self.launch_lines[0] if len(set(self.launch_lines)) == 1 else ""
