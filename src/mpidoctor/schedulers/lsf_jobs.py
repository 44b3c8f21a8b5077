"""A job as LSF's `bjobs -l` and `bhist -l` print it."""

from __future__ import annotations

import os
import re
from collections import Counter
from typing import NamedTuple

from mpidoctor.probe.resources import ADDRESS_SPACE, DATA_SIZE, STACK_SIZE
from mpidoctor.record.allocation import Allocation, MemoryOption
from mpidoctor.record.job import JobAccount
from mpidoctor.schedulers.accounts import account_of, existing, size_of

_ENDINGS = {
    "MEMLIMIT": "OUT_OF_MEMORY",
    "RUNLIMIT|CPULIMIT|DEADLINE": "TIMEOUT",
    r"OWNER|ADMIN|FORCE_\w+|PREEMPT|WINDOW|LOAD|CHKPNT": "CANCELLED",
    r"ZOMBIE|REMOVE_HUNG_JOB": "NODE_FAIL",
}
_KILLED_FOR = {"MEMLIMIT": "-M", "SWAP": "-v"}
_RLIMITS = (
    ("SWAPLIMIT", "-v", ADDRESS_SPACE),
    ("DATALIMIT", "-D", DATA_SIZE),
    ("STACKLIMIT", "-S", STACK_SIZE),
)
_RUSAGE = re.compile(
    r"rusage ?\[[^\]]*?(?<!\w)mem=([\d.]{1,20})([KMGT]?)B?(?:/(task|host|job))?", re.I
)
# Each event starts with its time, which sets it apart from the job's own script.
_EVENT = re.compile(r"^\w{3} \w{3} +\d+ [\d:]+(?: \d{4})?: (.*)", re.M)
_START = re.compile(r"(?:\[\d+\] )?(?:[Ss]tarted|[Dd]ispatched)\b.*?((?: ?<[\w.*-]+>)+)")


def read_jobs(text: str, settings: dict[str, str]) -> list[LsfJob]:
    """Return each job. LSF breaks lines anywhere, and goes on after an indent."""
    blocks = re.split(r"^(?=Job <)", re.sub(r"\n {20,26}(?![\d.]+ [KMGT]\b)", "", text), flags=re.M)
    named = ((re.match(r"Job <(\d+(?:\[\d+\])?)>, ", block), block) for block in blocks)
    # bhist also lists older jobs that had the same number.
    return list({x[1]: LsfJob(x[1], block, settings) for x, block in named if x}.values())


class LsfJob(NamedTuple):
    id: str
    text: str
    settings: dict[str, str]

    def account(self) -> JobAccount:
        events = "\n".join(self._last_run)
        reason = _first(r"^(?:Completed <exit>|Exited).*?\bTERM_(\w+)", events)
        how = _first(r"^(Exited(?: with exit code \d+| by (?:LSF )?signal \w+)?)", events)
        status = _first(r", Status <(\w+)>", self.text)
        if status == "DONE" or (not status and re.search("^Done successfully", events, re.M)):
            state, told = "COMPLETED", "done"
        elif status in ("EXIT", "ZOMBI") or (not status and (how or reason)):
            endings = (each for names, each in _ENDINGS.items() if re.fullmatch(names, reason))
            state = next(endings, "FAILED")
            told = f"e{how[1:] or 'xited'}" + (f", for TERM_{reason}" if reason else "")
        else:
            state = "SUSPENDED" if "SUSP" in status else "RUNNING" if self._slots else "PENDING"
            told = state.lower()
        return account_of(
            self.id,
            state,
            told,
            self.allocation(),
            self._slots,
            killed_for=_KILLED_FOR.get(reason) if told.startswith("exited") else None,
            resident_bytes=size_of(_first(r"^ ?MAX MEM: ([\d.]+ \w+)", self.text)),
        )

    def outputs(self) -> list[str]:
        number, _, task = self.id.rstrip("]").partition("[")
        events = "\n".join(self._events)
        folder = _first(r"Execution CWD <([^>]+)>", events) or _first(r"CWD <([^>]+)>", events)
        folder = re.sub(r"^\$HOME", lambda _: os.path.expanduser("~"), folder)
        paths = []
        for kind, suffix in (("Output", "out"), ("Error", "err")):
            if name := _first(rf"{kind} File(?: \(overwrite\))? <([^>]+)>", events):
                path = os.path.join(folder, name.replace("%J", number).replace("%I", task or "0"))
                paths += [path, f"{path}/{number}{task and '.'}{task}.{suffix}"]
        return existing(paths)

    def allocation(self) -> Allocation:
        limits = self._limits
        options = [self._memory(limits.get("MEMLIMIT"))]
        options += [
            MemoryOption(name=flag, form=f"{flag} SIZE", bytes=size, limits=[resource.name])
            for title, flag, resource in _RLIMITS
            if (size := limits.get(title))
        ]
        return Allocation("lsf", [each for each in options if each])

    def _memory(self, limit: int | None) -> MemoryOption | None:
        """Return -M, or else the reservation, which some sites turn into the limit."""
        reserved = [found for event in self._events for found in _RUSAGE.findall(event)]
        number, unit, scope = reserved[-1] if reserved else ("", "", "")
        unit = unit or self.settings.get("LSF_UNIT_FOR_LIMITS", "MB")[0]
        if not (size := limit or size_of(number and number + unit)):
            return None
        names = ("RESOURCE_RESERVE_PER_TASK", "RESOURCE_RESERVE_PER_SLOT")
        is_usual = any(self.settings.get(name) in ("Y", "YES") for name in names)
        is_per_slot = scope.lower() == "task" or (is_usual and not scope)
        units: float | None = max(self._slots.values(), default=None) if is_per_slot else 1
        if scope.lower() == "job":
            units = 1 / len(self._slots) if self._slots else None
        return MemoryOption(
            name="-M" if limit else "rusage[mem]",
            form=f'-M SIZE -R "rusage[mem=SIZE{scope and "/"}{scope}]"',
            bytes=size,
            units=units,
            is_per_slot=is_per_slot,
            is_resident=True,
        )

    @property
    def _events(self) -> list[str]:
        return _EVENT.findall(self.text)

    @property
    def _last_run(self) -> list[str]:
        """The events since it last started, as a job can be queued again."""
        events = self._events
        return events[max((i for i, x in enumerate(events) if _START.match(x)), default=0) :]

    @property
    def _slots(self) -> Counter[str]:
        """By host, from <4*n1> <4*n2> or <n1> <n1>."""
        slots: Counter[str] = Counter()
        start = _START.match(next(iter(self._last_run), ""))
        for count, host in re.findall(r"<(?:(\d+)\*)?([\w.-]+)>", start[1] if start else ""):
            slots[host] += int(count or 1)
        return slots

    @property
    def _limits(self) -> dict[str, int | None]:
        """From a row of titles above a row of sizes, each with its unit."""
        limits: dict[str, int | None] = {}
        for titles, row in re.findall(r"^ *((?:[A-Z]+LIMIT *)+)\n(.*)", self.text, re.M):
            values = re.findall(r"[\d.]+(?: [KMGT]\b)?", row)
            limits.update(zip(titles.split(), map(size_of, values)))
        return limits


def _first(pattern: str, text: str) -> str:
    found = re.search(pattern, text, re.M)
    return found[1] if found else ""
