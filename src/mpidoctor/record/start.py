"""What was looked at after a job, or the probes of a check, did not start."""

from typing import Literal, Optional

from msgspec import Struct, field

from mpidoctor.probe.records.node import NodeReport

OK = "ok"
NAME_FAULTS = ("unresolved", "loopback")


class CallBack(Struct, frozen=True):
    """A node's attempt to connect to the launcher's machine."""

    # The name or address that it was given.
    host: str
    # ok, unresolved, loopback, timeout, or an errno's name.
    outcome: str


class Reach(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The launcher's way to one node, walked again from the submitting machine."""

    node: str
    # The remote shell's file name.
    shell: str
    # It is not tried through a jump host, which is none of the job's.
    login: Literal["ok", "failed", "hung", "untried"]
    # The remote shell's last lines, if the login failed.
    said: list[str] = []
    # Whether the name resolves on the submitting machine. Asked only after a failed login.
    resolves: Optional[bool] = None
    # As the launcher calls it.
    daemon: Optional[str] = None
    has_daemon: Optional[bool] = None
    missing_libraries: list[str] = []
    # The launcher's own installation, if the node has a daemon there that finds its libraries.
    prefix: Optional[str] = None
    # The port that the launcher chose, and the attempts on it at the addresses that it offers.
    port: Optional[int] = None
    offered: list[CallBack] = []
    # The attempt at the address from which this machine reaches the node.
    direct: Optional[CallBack] = None

    @property
    def is_cut_off(self) -> bool:
        return bool(self.offered) and all(each.outcome != OK for each in self.offered)

    @property
    def has_failed(self) -> bool:
        lacks_files = self.has_daemon is False or bool(self.missing_libraries)
        return self.login == "failed" or lacks_files or self.is_cut_off


class LineEdit(Struct, frozen=True, omit_defaults=True):
    """A change to a launcher's options."""

    # Each option as its words.
    drop: list[list[str]] = []
    add: list[list[str]] = []


class Variation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The job's command line with one thing changed."""

    # short-tmpdir, unbound, as-root, without-option, more-slots, oversubscribe, prefix or direct.
    id: str
    edit: LineEdit = field(default_factory=LineEdit)
    # With the job's own program, for the user to run.
    command: str = ""
    # Whether it started a program of ours. None if it was not tried.
    passed: Optional[bool] = None


class NodeSlots(Struct, frozen=True):
    node: str
    # The ranks that the launcher starts there when it is given no number.
    slots: int
    cores: int


class NodeFiles(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a rank needs of one node's file systems."""

    node: str
    program: Optional[str] = None
    # missing, not-executable or no-interpreter.
    problem: Optional[str] = None
    missing_libraries: list[str] = []
    lock_trial: Optional[str] = None


class ThreadTrial(Struct, frozen=True, kw_only=True):
    """A small MPI program that asks for MPI_THREAD_MULTIPLE."""

    # The level that it was given, such as "serialized". None if it did not get to its end.
    provided: Optional[str]
    # Tried only in that case.
    passes_single_threaded: Optional[bool] = None


class StartLook(Struct, kw_only=True, omit_defaults=True):
    # A check took its line from a job script, without the script's modules and working folder.
    is_from_script: bool = False
    reach: list[Reach] = []
    # Whether the launcher also fails with a program of ours in the job's place.
    is_refused: Optional[bool] = None
    variations: list[Variation] = []
    tmpdir: Optional[str] = None
    # Why a file cannot be written there, as an errno's name.
    tmpdir_error: Optional[str] = None
    ranks: Optional[int] = None
    slots: list[NodeSlots] = []
    # A check has its nodes' reports instead.
    files: list[NodeFiles] = []
    # Where the submitting machine has the program, and each library that a node lacks.
    program_path: Optional[str] = None
    library_files: list[tuple[str, Optional[str]]] = []
    # An LD_LIBRARY_PATH that finds them here, and whether the nodes then find them too.
    library_path: Optional[str] = None
    library_path_helps: Optional[bool] = None
    threads: Optional[ThreadTrial] = None
    # The nodes whose kernel took an ordinary Q_Key from us, and refused a privileged one.
    qkey_refused_on: list[str] = []

    def variation(self, name: str) -> Optional[Variation]:
        return next((each for each in self.variations if each.id == name), None)


def files_of(report: NodeReport) -> NodeFiles:
    stack = report.stack
    program = stack.program if stack else None
    missing = stack.missing if stack and stack.origin == "program" else []
    return NodeFiles(
        node=report.name,
        program=program.name if program else None,
        problem=("missing" if program.kind == "missing" else program.problem) if program else None,
        # "name (version)" is a library that is there, in another release.
        missing_libraries=[name for name in missing if " " not in name],
        lock_trial=report.lock_trial,
    )
