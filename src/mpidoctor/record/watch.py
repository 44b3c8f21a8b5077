"""The sum of a watcher's rows."""

from typing import Optional, Union

from msgspec import Struct

from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.watch import (
    AnyRow,
    Cores,
    Exit,
    Gpus,
    Inspection,
    Mapped,
    Motion,
    Node,
    NodeState,
    Process,
    Sample,
    Start,
    Stillness,
    Traffic,
    Trouble,
)


class Watch(Struct):
    """All that one watcher saw."""

    start: Optional[Start] = None
    report: Optional[NodeReport] = None
    processes: dict[int, Process] = {}
    samples: list[Sample] = []
    exits: dict[int, Exit] = {}
    mapped_files: dict[str, int] = {}
    rank_settings: dict[str, str] = {}
    # None in the records of releases that read only the node's counters.
    traffic: Optional[Traffic] = None
    # The last one, unless the ranks have moved on since.
    inspection: Optional[Inspection] = None
    # When they were last seen to stand as they did then, in the watcher's seconds.
    still_until: float = 0.0
    cores: list[Cores] = []
    gpus: list[Gpus] = []
    troubles: list[str] = []
    has_ended: bool = False

    def add(self, row: AnyRow) -> None:
        if isinstance(row, Sample):
            self.samples.append(row)
        elif isinstance(row, Process):
            self.processes[row.pid] = row
        elif isinstance(row, Exit):
            self.exits[row.pid] = row
        elif isinstance(row, Start):
            self.start = row
        elif isinstance(row, Node):
            # The host may have added the stack before a slow watcher wrote its first report.
            if row.report.stack or not (self.report and self.report.stack):
                self.report = row.report
        elif isinstance(row, Mapped):
            self.mapped_files = row.files
            self.rank_settings = {**self.rank_settings, **row.settings}
        elif isinstance(row, Traffic):
            self.traffic = row
        elif isinstance(row, Inspection):
            self.inspection, self.still_until = row, row.seconds
        elif isinstance(row, Stillness):
            self.still_until = row.seconds
        elif isinstance(row, Motion):
            self.inspection = None
        elif isinstance(row, Cores):
            self.cores.append(row)
        elif isinstance(row, Gpus):
            self.gpus.append(row)
        elif isinstance(row, Trouble):
            self.troubles.append(row.text)
        else:
            self.has_ended = True

    def states(self) -> list[tuple[float, NodeState]]:
        """The node at each sample and at each exit, in the order of time."""
        rows: list[Union[Sample, Exit]] = [*self.samples, *self.exits.values()]
        return [(row.seconds, row.node) for row in sorted(rows, key=lambda row: row.seconds)]

    @property
    def name(self) -> str:
        if self.start and self.start.name:
            return self.start.name
        return self.report.name if self.report else "unknown"
