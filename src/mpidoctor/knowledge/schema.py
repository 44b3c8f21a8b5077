"""The tables of a knowledge file. docs/knowledge.md explains each field."""

from typing import Annotated, Literal, Optional, Union

from msgspec import Meta, Struct

from mpidoctor.knowledge.launchers import Launcher

Id = Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9_.-]*$")]
Text = Annotated[str, Meta(min_length=1)]
Probability = Annotated[float, Meta(ge=0, le=1)]
Role = Literal["fault", "symptom", "hint", "warning", "other", "cure", "harmless", "clue"]
OneOrMore = Union[Text, Annotated[list[Text], Meta(min_length=1)]]
USUAL_PRIOR = 0.02


def each(value: OneOrMore) -> list[str]:
    return [value] if isinstance(value, str) else value


def most_probable(causes: dict[str, float]) -> Optional[str]:
    """Return the cause with the highest probability; of equals, the first."""
    return max(causes, key=causes.__getitem__, default=None)


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Entry(Table, frozen=True, kw_only=True):
    id: Id


class Remedy(Table, frozen=True, kw_only=True):
    text: Text
    who: Literal["user", "admin"]
    cost: Text
    when: list[str] = []
    set: dict[str, str] = {}
    command: Optional[str] = None
    # Shown in place of `set`, where a launcher has an option for the same.
    typed_as: Optional[Text] = None
    leaves_fast_network: bool = False
    # It comes first when a line of the failure matches this, or when these conditions hold.
    clue: Optional[Text] = None
    first_if: list[str] = []
    # It is left out unless its clue matches.
    needs_clue: bool = False
    # Shared by the forms of one remedy: for other releases, or from a measurement.
    form_of: Optional[Id] = None


class RemedyGroup(Entry, frozen=True, kw_only=True):
    remedy: Annotated[list[Remedy], Meta(min_length=1)]


class Companion(Entry, frozen=True, kw_only=True):
    """Settings without which another one stops the job, or does nothing."""

    setting: Text
    value: str = ""
    when: list[str] = []
    unless: list[str] = []
    set: dict[str, str]
    source: Text


class Cause(Entry, frozen=True, kw_only=True):
    title: Text
    what: Text
    signs: Text
    checks: Annotated[list[Text], Meta(min_length=1)]
    source: Text
    behind: list[str] = []
    follows_others: bool = False
    try_unseen: bool = False
    decided_by: Literal["check", "run", "trace", "fix"] = "run"
    kind: Literal["limit", "growth", "software", "other"] = "other"
    prior: Annotated[float, Meta(gt=0, lt=0.5)] = USUAL_PRIOR
    depends_on: list[str] = []
    counts_connections: bool = False
    splits_world: bool = False
    never_ends_job: bool = False
    is_users_own: bool = False
    is_side_effect: bool = False
    try_own_launcher: bool = False
    settles_seconds: Annotated[float, Meta(ge=0)] = 0
    remedy: Annotated[list[Remedy], Meta(min_length=1)]


class Sentence(Entry, frozen=True, kw_only=True):
    text: Text
    remedy: Optional[Remedy] = None


class Signature(Entry, frozen=True, kw_only=True):
    literal: OneOrMore
    role: Role
    sample: OneOrMore
    source: Text
    pattern: Optional[str] = None
    meaning: str = ""
    causes: dict[str, Probability] = {}
    call: Optional[str] = None
    errno: Optional[str] = None
    rules_out: dict[str, Text] = {}
    note: Optional[Id] = None
    facts: dict[str, str] = {}
    uses: Optional[list[str]] = None
    when: list[str] = []
    overrides: list[str] = []

    @property
    def leading_cause(self) -> Optional[str]:
        return most_probable(self.causes)


class Outcome(Table, frozen=True, kw_only=True):
    meaning: Text
    errno: list[str] = []
    trouble: list[str] = []
    context: Optional[str] = None
    min_size: Optional[int] = None
    max_size: Optional[int] = None
    role: Role = "fault"
    note: Optional[Id] = None
    causes: dict[str, Probability] = {}
    rules_out: dict[str, Text] = {}

    @property
    def is_loose(self) -> bool:
        """Whether it fits any failure of its call."""
        return not (self.errno or self.trouble or self.context or self.min_size or self.max_size)


class Call(Entry, frozen=True, kw_only=True):
    names: list[Text] = []
    operations: list[Id] = []
    objects: list[Id] = []
    # Its object says more than an errno does, also without an operation.
    decides: bool = False
    source: Text
    outcome: list[Outcome]
    # Calls that this one turns out to be when the message holds the pattern.
    becomes: dict[str, str] = {}


class Term(Entry, frozen=True, kw_only=True):
    """An operation or an object."""

    words: Annotated[list[Text], Meta(min_length=1)]


class Trouble(Entry, frozen=True, kw_only=True):
    pattern: Text
    literals: list[Text] = []
    errnos: list[str] = []


class Fact(Entry, frozen=True, kw_only=True):
    kind: Literal["version", "size", "count", "text"]
    meaning: Text


class Component(Entry, frozen=True, kw_only=True):
    title: Text
    layer: Optional[str] = None
    implies: list[str] = []
    named_by: Optional[Text] = None
    goes_with: list[str] = []
    bounds: list[str] = []
    usually: list[str] = []


class Rule(Entry, frozen=True, kw_only=True):
    when: list[str]
    why: Text
    weigh: dict[str, Annotated[float, Meta(gt=0)]] = {}
    suggest: dict[str, Probability] = {}
    rules_out: list[str] = []


class Pitfall(Entry, frozen=True, kw_only=True):
    when: list[str]
    text: Text
    source: Text
    works_in_part: bool = False
    stops_job: bool = False
    # A setting that wins over the first condition's. With equal values nothing is lost.
    overridden_by: Optional[Text] = None
    unless: list[str] = []


class Experiment(Entry, frozen=True, kw_only=True):
    when: list[str]
    cures: dict[str, Probability]
    otherwise: Probability = 0.1


class Adapter(Entry, frozen=True, kw_only=True):
    drivers: list[Text]
    source: Text
    # How it lays out a queue pair's rings; None when they stay in the kernel.
    rings: Optional[Literal["mlx4", "mlx5", "rxe"]] = None
    queue_pairs: Optional[Annotated[int, Meta(gt=0)]] = None
    has_dc: bool = False
    has_xrc: bool = False
    has_translation_table: bool = False
    # Those that need this adapter, the usual one first. With `has_rc` it carries verbs as well.
    transports: list[Text] = []
    has_rc: bool = True
    # The driver's default, or where that depends on the node, all that the hardware has.
    contexts: Optional[Annotated[int, Meta(gt=0)]] = None
    most_contexts: Optional[Annotated[int, Meta(gt=0)]] = None
    event_queues: Optional[Annotated[int, Meta(gt=0)]] = None
    ignores_memlock: bool = False


class Knowledge(Struct, frozen=True):
    """All files together, each table by id."""

    causes: dict[str, Cause] = {}
    remedy_groups: dict[str, RemedyGroup] = {}
    companions: dict[str, Companion] = {}
    sentences: dict[str, Sentence] = {}
    signatures: dict[str, Signature] = {}
    calls: dict[str, Call] = {}
    operations: dict[str, Term] = {}
    objects: dict[str, Term] = {}
    troubles: dict[str, Trouble] = {}
    facts: dict[str, Fact] = {}
    components: dict[str, Component] = {}
    adapters: dict[str, Adapter] = {}
    rules: dict[str, Rule] = {}
    pitfalls: dict[str, Pitfall] = {}
    experiments: dict[str, Experiment] = {}
    launchers: dict[str, Launcher] = {}

    def prior_of(self, hypothesis: str) -> float:
        """Its chance before any evidence. The program's own fault has the usual one."""
        cause = self.causes.get(hypothesis)
        return cause.prior if cause else USUAL_PRIOR


# A file's [[table]] name, and the type of its entries. Knowledge names it in the plural.
TABLES: dict[str, type[Union[Entry, Launcher]]] = {
    "cause": Cause,
    "remedy_group": RemedyGroup,
    "companion": Companion,
    "sentence": Sentence,
    "signature": Signature,
    "call": Call,
    "operation": Term,
    "object": Term,
    "trouble": Trouble,
    "fact": Fact,
    "component": Component,
    "adapter": Adapter,
    "rule": Rule,
    "pitfall": Pitfall,
    "experiment": Experiment,
    "launcher": Launcher,
}
