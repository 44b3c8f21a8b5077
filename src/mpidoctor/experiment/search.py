"""Find the smallest configuration that cures a job. It knows jobs only through `run`."""

from __future__ import annotations

from typing import Callable, NamedTuple

from mpidoctor.experiment.changes import Change, Configuration, key_of, settings_of
from mpidoctor.experiment.luck import ACCEPTED_CHANCE, MAX_PAIRS, chance_of_luck
from mpidoctor.record.fix import Trial

_KEPT_FOR_FALLBACKS = 2
_PASSES_TO_GIVE_UP = 8


class OutOfBudget(Exception):
    """The message says which budget."""


class NoLongerFails(Exception):
    """The original has stopped failing, so no change can be shown to cure it."""


class Run(NamedTuple):
    # None for a pass.
    failure: str | None
    cause: str | None = None
    is_measured: bool = False
    next_changes: tuple[Change, ...] = ()
    transport: str | None = None
    # Its cause is one that an unsuitable change brings about by itself: no reason to build on it.
    is_side_effect: bool = False


class Cure(NamedTuple):
    configuration: Configuration
    certainty: str


class Search:
    def __init__(
        self, run: Callable[[Configuration, int], Run], max_trials: int, own: list[Change]
    ) -> None:
        """`run` is told how often the configuration has run, so that it can replay saved runs."""
        self._run, self._max_trials, self._own = run, max_trials, own
        self._runs: dict[tuple[str, ...], list[Run]] = {}
        self._order: list[Configuration] = []

    def reproduce(self) -> Run:
        return self._again(())

    def find_cure(self) -> Cure | None:
        original = self._runs[()][0]
        pending = self._extensions((), original)
        while pending:
            configuration = self._take_next(pending)
            if key_of(configuration) in self._runs:
                continue
            run = self._again(configuration)
            if run.failure is None:
                cure = self._prove(self._smallest(configuration), original)
                if cure is None and self._has_only_passed(configuration):
                    cure = self._prove(configuration, original)
                if cure:
                    return cure
            elif self._is_progress(configuration, run):
                pending[:0] = self._extensions(configuration, run)
        return None

    def trial(self, configuration: Configuration) -> Trial:
        runs = self._runs.get(key_of(configuration), [])
        passes = [run for run in runs if run.failure is None]
        return Trial(
            changes=[change.text for change in configuration],
            runs=len(runs),
            passes=len(passes),
            transport=passes[-1].transport if passes else None,
            failure=next((run.failure for run in reversed(runs) if run.failure), None),
        )

    def trials(self) -> list[Trial]:
        return [self.trial(configuration) for configuration in self._order if configuration]

    def _again(self, configuration: Configuration) -> Run:
        key = key_of(configuration)
        if key and key not in self._runs and not self._trials_left():
            raise OutOfBudget(f"all {self._max_trials} configurations are used up (--max-trials)")
        run = self._run(configuration, len(self._runs.get(key, [])))
        if key not in self._runs:
            self._order.append(configuration)
        self._runs.setdefault(key, []).append(run)
        return run

    def _trials_left(self) -> int:
        return self._max_trials - len(self._runs.keys() - {()})

    def _has_only_passed(self, configuration: Configuration) -> bool:
        return all(run.failure is None for run in self._runs[key_of(configuration)])

    def _extensions(self, base: Configuration, run: Run) -> list[Configuration]:
        texts = {change.text for change in base}
        return [
            (*base, change)
            for change in (*self._own, *run.next_changes)
            if change.text not in texts and not _undoes(change, base)
        ]

    def _take_next(self, pending: list[Configuration]) -> Configuration:
        """Pop the next: one that keeps the fast network, until the budget is nearly gone."""
        wants_fallback = self._trials_left() <= min(_KEPT_FOR_FALLBACKS, self._max_trials // 4)
        fitting = (
            place
            for place, configuration in enumerate(pending)
            if any(change.is_slow for change in configuration) == wants_fallback
        )
        return pending.pop(next(fitting, 0))

    def _is_progress(self, configuration: Configuration, run: Run) -> bool:
        """The change got past one fault, and uncovered another."""
        before = {self._runs[key_of(configuration[:n])][0].cause for n in range(len(configuration))}
        return run.cause is not None and run.cause not in before and not run.is_side_effect

    def _smallest(self, configuration: Configuration) -> Configuration:
        for change in configuration:
            rest = tuple(other for other in configuration if other is not change)
            if rest and key_of(rest) not in self._runs and self._trials_left():
                self._again(rest)
            if rest and key_of(rest) in self._runs and self._has_only_passed(rest):
                configuration = rest
        return configuration

    def _prove(self, configuration: Configuration, original: Run) -> Cure | None:
        """The cure, if it keeps passing while the original, run again, still fails."""
        if original.is_measured:
            if self._again(configuration).failure is not None:
                return None
            if self._again(()).cause == original.cause:
                return Cure(
                    configuration,
                    "The cause was measured, the cure passed twice, and the original then failed "
                    "again in the same way.",
                )
        place = list(self._runs).index(key_of(configuration))
        failures = passes = 0
        while failures + passes < MAX_PAIRS:
            if self._again(()).failure is None:
                passes += 1
            else:
                failures += 1
            if not failures and passes >= _PASSES_TO_GIVE_UP:
                raise NoLongerFails(
                    f"the job as it is has now passed {passes} times in a row, so no change can be "
                    "called its cure. If a run leaves files that the next one uses, remove them "
                    "with --before-trial"
                )
            if self._again(configuration).failure is not None:
                return None
            chance = chance_of_luck(failures, passes, place)
            if chance < ACCEPTED_CHANCE:
                return Cure(
                    configuration,
                    f"In {failures + passes} alternating runs of each, the original failed "
                    f"{failures} times and the cure never. The chance that any change tried would "
                    f"do so well by luck is at most {chance:.1%}.",
                )
        return None


def _undoes(change: Change, base: Configuration) -> bool:
    """Whether it replaces a value of the base. A longer exclusion builds on that instead."""
    earlier = settings_of(base)
    return any(
        name in earlier and not (value.startswith("^") and value.startswith(earlier[name]))
        for name, value in change.settings
    )
