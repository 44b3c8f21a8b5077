"""The remedies that fit a job, ranked by its evidence and spelled with its command."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from mpidoctor.detect.evidence.devices import port_names
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.diagnose import stack
from mpidoctor.knowledge import conditions, schema
from mpidoctor.knowledge.changes import changes_for, flaw_in
from mpidoctor.knowledge.conditions import Situation
from mpidoctor.knowledge.settings import MCA
from mpidoctor.launchers.families import spell
from mpidoctor.launchers.typed_command import TypedCommand, read_typed_command
from mpidoctor.record.diagnosis import Remedy

# Workarounds must not push the lasting cure out of sight.
_LATEST_PLACE_FOR_ADMIN = 3
# A shorter name, such as pml or UCX_TLS, chooses among many things, so it counts with its value.
_TELLING_NAME = 12


class _Place(NamedTuple):
    """Sorts the remedies. Where the evidence makes no difference, the knowledge's order holds."""

    is_not_named: bool
    has_no_clue: bool
    is_unseen: bool
    # Of an unseen component's remedies, those for any release are the more likely to fit.
    version_bounds: int
    is_for_idle: bool


class Adviser:
    """Gives the remedies of each cause for one case."""

    def __init__(self, parsed: ParsedCase, for_admin: bool = False) -> None:
        """`for_admin` leaves out the general remedies that a user can apply."""
        self._parsed, self._for_admin = parsed, for_admin

    def remedies(
        self, cause: schema.Cause, cures: Sequence[schema.Remedy] = (), lines: Sequence[str] = ()
    ) -> list[Remedy]:
        """Return them best first. `cures` come from measurements; `lines` point to this cause."""
        wanted = (x for x in cause.remedy if x.who == "admin" or cures or not self._for_admin)
        fitting = list(filter(self._fits, wanted))
        measured = {cure.form_of for cure in cures} - {None}
        general = [each for each in fitting if each.form_of not in measured]
        if len(general) > 1:
            named = stack.network_named_in(lines, self._parsed.knowledge)
            general.sort(key=lambda each: self._place(each, named))
        advice = [self._measured(cure, fitting) for cure in cures]
        advice += map(self._written, _with_other_forms_last(general))
        return _with_lasting_cure_in_sight(_each_once(advice))

    @cached_property
    def _situation(self) -> Situation:
        return stack.inferred_situation(self._parsed)

    @cached_property
    def _usual(self) -> Situation:
        return stack.with_usual_components(self._situation)

    @cached_property
    def _failure(self) -> str:
        return "\n".join(stack.lines_of_failure(self._parsed))

    @cached_property
    def _command(self) -> TypedCommand | None:
        case, launcher = self._parsed.case, stack.launcher_of(self._situation)
        line = case.command or case.log.only_launch_line
        if not line and (checked := case.checked_job):
            line, launcher = checked.line, checked.launcher
        return read_typed_command(line, launcher, self._parsed.knowledge.launchers)

    def _fits(self, remedy: schema.Remedy) -> bool:
        situation = self._situation
        if situation.holds(remedy.when) is False:
            return False
        if remedy.needs_clue and not self._has_clue(remedy):
            return False
        if any(stack.is_for_another_stack(each, situation) for each in remedy.when):
            return False
        if not remedy.set:
            return True
        if self._lacks_provider(remedy.set.get("FI_PROVIDER", "")):
            return False
        failed = (each.settings for each in self._parsed.case.observations if not each.works)
        is_tried = any(
            remedy.set.items() <= x.items() and not flaw_in(x, situation) for x in failed
        )
        return not is_tried and bool(changes_for(remedy.set, situation))

    def _lacks_provider(self, name: str) -> bool:
        """Whether the job's libfabric has listed its providers, and this one is not among them."""
        nodes = self._parsed.case.reports
        if self._parsed.is_log_and_check:
            # The check may have run on a login node, where no adapter's provider starts.
            nodes = list(filter(port_names, nodes))
        stacks = (node.stack for node in nodes if node.stack)
        builds = [x.libfabric for x in stacks if x.libfabric and x.libfabric.providers]
        is_known = bool(builds) and name.isalnum() and not self._parsed.version_clash
        return is_known and not any(each.lists(name) for each in builds)

    def _place(self, remedy: schema.Remedy, named: Situation) -> _Place:
        is_unseen = any(
            condition.startswith("uses ") and not self._usual.judge(condition)
            for condition in remedy.when
        )
        is_called_for = bool(remedy.first_if and self._situation.holds(remedy.first_if))
        return _Place(
            is_not_named=not _is_named_in(self._failure, remedy),
            has_no_clue=is_unseen or not (self._has_clue(remedy) or is_called_for),
            is_unseen=is_unseen,
            version_bounds=sum(bool(re.search("[<>]", x)) for x in remedy.when) if is_unseen else 0,
            is_for_idle=any(
                _is_for_idle(condition, situation)
                for condition in remedy.when
                for situation in (self._situation, named)
            ),
        )

    def _has_clue(self, remedy: schema.Remedy) -> bool:
        return bool(remedy.clue and re.search(remedy.clue, self._failure, re.IGNORECASE))

    def _unknown(self, remedy: schema.Remedy) -> list[str]:
        """The conditions that the reader must check. An unseen exception is taken to be absent."""
        open_ones = (each for each in remedy.when if not self._situation.judge(each))
        return [each for each in open_ones if " or " in each or not each.startswith("not ")]

    def _is_unseen(self, remedy: schema.Remedy) -> bool:
        return any(condition.startswith("uses ") for condition in self._unknown(remedy))

    def _written(self, remedy: schema.Remedy) -> Remedy:
        situation = self._situation
        settings = changes_for(remedy.set, situation)
        scope = conditions.describe(self._unknown(remedy), situation.knowledge)
        advice = as_advice(remedy, settings, scope, stack.launcher_of(situation))
        advice = replace(advice, needs_unseen_component=self._is_unseen(remedy))
        return self._with_users_command(advice)

    def _measured(self, cure: schema.Remedy, general: list[schema.Remedy]) -> Remedy:
        """A cure stands in for the general form of it, whose settings `fix` still needs."""
        alike = (each.set for each in general if cure.form_of and each.form_of == cure.form_of)
        command = cure.command or spell(cure.set, stack.launcher_of(self._situation)) or None
        advice = Remedy(cure.text, cure.who, cure.cost, command, settings=cure.set)
        # One with nothing to type says that the general form cannot work here.
        settings = cure.set or changes_for(next(alike, {}) if command else {}, self._situation)
        return replace(self._with_users_command(advice), settings=settings)

    def _with_users_command(self, advice: Remedy) -> Remedy:
        # Only dots and settings are filled in, and to read the command is slow.
        if not (advice.command and ("..." in advice.command or advice.settings) and self._command):
            return advice
        return replace(advice, command=self._command.filled_into(advice.command, advice.settings))


def as_advice(
    remedy: schema.Remedy, settings: dict[str, str], scope: str, launcher: str | None
) -> Remedy:
    lines = [remedy.typed_as or spell(settings, launcher), remedy.command]
    command = "\n".join(filter(None, lines))
    return Remedy(
        remedy.text,
        remedy.who,
        remedy.cost,
        command or None,
        scope or None,
        settings,
        remedy.leaves_fast_network,
    )


def _is_named_in(text: str, remedy: schema.Remedy) -> bool:
    """Whether the failure's own words name one of the remedy's settings or long options."""
    typed = remedy.typed_as or remedy.command or ""
    forms = [re.escape(x) for x in re.findall(r"(?<!\S)--\w[\w-]{9,}", typed)]
    for setting, value in remedy.set.items():
        name = setting.removeprefix(MCA)
        with_value = "" if len(name) >= _TELLING_NAME else f"[= ]{re.escape(value)}"
        forms.append(re.escape(name) + with_value)
    return any(re.search(rf"(?<![^\W_]){form}(?![\w,])", text) for form in forms)


def _is_for_idle(condition: str, situation: Situation) -> bool:
    terms = conditions.parse(condition)
    return all(x.test == "uses" and not x.negated and situation.is_idle(x.name) for x in terms)


def _with_other_forms_last(remedies: list[schema.Remedy]) -> list[schema.Remedy]:
    """While a version is unknown, a remedy's forms for other releases wait behind the rest."""
    first_forms: list[schema.Remedy] = []
    other_forms: list[schema.Remedy] = []
    for remedy in remedies:
        is_repeat = remedy.form_of and any(x.form_of == remedy.form_of for x in first_forms)
        (other_forms if is_repeat else first_forms).append(remedy)
    return first_forms + other_forms


def _each_once(advice: list[Remedy]) -> list[Remedy]:
    kept: list[Remedy] = []
    for each in advice:
        if not any(_is_same(each, earlier) for earlier in kept):
            kept.append(each)
    return kept


def _is_same(one: Remedy, other: Remedy) -> bool:
    if one.settings or other.settings:
        return one.settings == other.settings
    return one.command == other.command and (bool(one.command) or one.text == other.text)


def _with_lasting_cure_in_sight(advice: list[Remedy]) -> list[Remedy]:
    if any(each.who == "admin" for each in advice[: _LATEST_PLACE_FOR_ADMIN + 1]):
        return advice
    lasting = [each for each in advice if each.who == "admin" and not each.applies_to][:1]
    rest = [each for each in advice if each not in lasting]
    return rest[:_LATEST_PLACE_FOR_ADMIN] + lasting + rest[_LATEST_PLACE_FOR_ADMIN:]
