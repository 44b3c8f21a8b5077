"""What a verb records. docs/formats.md describes the folder."""

from typing import Optional

from msgspec import Struct, field

from mpidoctor.record.node import NodeReport, Submission

FORMAT = 1


class MpiTrial(Struct, frozen=True, kw_only=True):
    compiler: str
    # None when it had to be ended.
    exit_status: Optional[int]
    processes: int
    world_size: int
    # How many ranks received over each: rdma, adapter, tcp, other, or none when alone.
    transports: dict[str, int]


class Manifest(Struct, kw_only=True):
    format: int = FORMAT
    verb: str
    mpidoctor: str
    started: str
    submission: Submission = field(default_factory=Submission)
    # The nodes that gave no report, each with the reason.
    silent_nodes: dict[str, str] = {}
    mpi_trial: Optional[MpiTrial] = None


class Record(Struct, kw_only=True):
    manifest: Manifest
    nodes: list[NodeReport] = []
    # What could not be read back.
    damage: list[str] = []
