"""What a verb records. docs/formats.md describes the folder."""

import re
from typing import Optional

from msgspec import Struct, field, json
from msgspec.structs import replace

from mpidoctor.probe.hiding import hidden_text
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.paths import NodePaths
from mpidoctor.record.encoding import encode
from mpidoctor.record.fix import FixResult
from mpidoctor.record.start import StartLook
from mpidoctor.record.submission import Submission
from mpidoctor.record.trace import Trace
from mpidoctor.record.watch import Watch

FORMAT = 1
UNKNOWN_TIME = 0.0
_INDENTED_LINE_TIME = re.compile(rb"\[\n +(\d+),\n +(\d+\.\d+)\n +\]")


class MpiTrial(Struct, frozen=True, kw_only=True):
    compiler: str
    # None when it had to be ended.
    exit_status: Optional[int]
    processes: int
    world_size: int
    # How many ranks received over each: rdma, adapter, tcp, other, or none when alone.
    transports: dict[str, int]
    # By what was done to the buffers before (kept, munmap or free), how many ranks received wrong
    # data. A step that not all ranks finished is left out, unless one of them did.
    wrong_data: dict[str, int] = {}


class Ending(Struct, frozen=True, kw_only=True):
    status: int
    seconds: float
    timed_out: bool = False
    # Why `fix` ended it before its timeout: repeating, growing, level or still.
    stopped_for: Optional[str] = None
    # The time.time() at which we began to end the job, or SIGINT, SIGTERM or SIGHUP first came.
    stopped_at: Optional[float] = None
    # The most that the launcher was seen to have open, and its limit.
    launcher_descriptors: Optional[tuple[int, int]] = None
    # Ascending pairs of a line of output.log, counted from 1, and a time.time(): that line and
    # those up to the next pair arrived at about that time, which may be UNKNOWN_TIME.
    line_times: list[tuple[int, float]] = []


class Manifest(Struct, kw_only=True):
    format: int = FORMAT
    verb: str
    mpidoctor: str
    started: str
    submission: Submission = field(default_factory=Submission)
    # The variables that name the user, the account and the cluster, for a redaction made elsewhere.
    identity: dict[str, str] = {}
    # The nodes that gave no report, each with the reason.
    silent_nodes: dict[str, str] = {}
    mpi_trial: Optional[MpiTrial] = None
    ending: Optional[Ending] = None
    start: Optional[StartLook] = None
    # Calls of a launcher in a script whose ranks were not reached, each with the reason.
    unwatched: list[str] = []
    fix: Optional[FixResult] = None


def format_manifest(manifest: Manifest) -> bytes:
    """Return indented JSON, in which a pair of `line_times` takes one line and not four."""
    # These quote a launcher's line.
    unwatched = [hidden_text(why) for why in manifest.unwatched]
    indented = json.format(encode(replace(manifest, unwatched=unwatched)))
    return _INDENTED_LINE_TIME.sub(rb"[\1, \2]", indented) + b"\n"


class Record(Struct, kw_only=True):
    manifest: Manifest
    nodes: list[NodeReport] = []
    # Empty unless the paths between two or more machines were tested.
    paths: list[NodePaths] = []
    watches: list[Watch] = []
    # Those of an earlier job in the same folder, which are left out.
    earlier_watches: int = 0
    # Of a job that had several steps: which one this is, counted by their starts, and how many.
    step: Optional[tuple[int, int]] = None
    # None unless --trace was asked for.
    trace: Optional[Trace] = None
    # What could not be read back.
    damage: list[str] = []

    @property
    def reports(self) -> list[NodeReport]:
        return self.nodes + [watch.report for watch in self.watches if watch.report]
