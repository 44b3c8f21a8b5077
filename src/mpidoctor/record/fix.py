"""The result of `fix`. These types are public JSON, so fields are only ever added."""

from typing import Literal, Optional

from msgspec import Struct

from mpidoctor.record.diagnosis import Remedy


class Trial(Struct, frozen=True, kw_only=True):
    """One configuration, however often it ran."""

    changes: list[str]
    runs: int
    passes: int
    # rdma, tcp or shared-memory, of the last run that passed.
    transport: Optional[str] = None
    # What went wrong in the last run that failed.
    failure: Optional[str] = None


class Scale(Struct, frozen=True, kw_only=True):
    """The rank counts between which the failure starts."""

    works_with: Optional[int]
    fails_with: int
    text: str
    growing: list[str] = []


class FixResult(Struct, frozen=True, kw_only=True):
    outcome: Literal["fixed", "not-fixed", "not-reproduced"]
    command: Optional[str] = None
    script: list[str] = []
    changes: list[str] = []
    costs: list[str] = []
    leaves_fast_network: bool = False
    certainty: Optional[str] = None
    # Causes that a cure meant for them alone has shown to be real.
    proven: list[str] = []
    # What an admin, a rebuild or an upgrade can do.
    lasting_cures: list[Remedy] = []
    # Why the search ended before it had tried everything.
    stopped: Optional[str] = None
    original: Optional[Trial] = None
    trials: list[Trial] = []
    scale: Optional[Scale] = None
    # Of a dry run: the changes that would be tried, in order.
    planned: list[str] = []
