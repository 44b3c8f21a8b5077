"""Turn runs into cases, choose those worth keeping, and write them."""

import hashlib
import json
import re
from collections import defaultdict

from lab.sweep import text
from lab.sweep.stacks import KEPT_FOR_TESTING

MOST_OF_A_KIND = {"fit": 18, "test": 14}
# False alarms are measured on these alone.
MOST_INNOCENT = {"fit": 45, "test": 25}
# A bare crash teaches little, and there are many.
MOST_WITHOUT_SIGN = {"fit": 4, "test": 3}
# Output that names the tools of the sweep would give the answer away.
TOOLS = re.compile(r"prlimit|libfail|setpriv|^(env|mount|sysctl|timeout):", re.MULTILINE)


def case_of(job, fault, run, healthy_log):
    """None unless the fault struck, the job failed, and it said something."""
    is_missed = "FAIL_CALL" in fault.settings and "failed" not in run.journal
    news = text.words(run.log) - text.words(healthy_log)
    if is_missed or run.status == 0 or not news or TOOLS.search(run.log):
        return None
    name = f"{job.name} {fault.description}"
    # What a healthy job prints too is no sign of the fault.
    healthy_lines = set(healthy_log.splitlines())
    said = "\n".join(line for line in run.log.splitlines() if line not in healthy_lines)
    return {
        "id": f"{job.stack.name}-{hashlib.sha256(name.encode()).hexdigest()[:6]}",
        "split": "test" if {job.stack.name, job.application} & KEPT_FOR_TESTING else "fit",
        "stack": job.stack.family,
        "release": job.stack.release,
        "transport": job.transport,
        "application": job.application,
        "kind": fault.label.kind,
        "fault": fault.description,
        "hung": run.status is None,
        "causes": list(fault.label.causes),
        "shows_fault": fault.label.is_shown_in(said),
        "decidable": fault.label.is_decidable_from(said),
        "log": run.log,
    }


def choose(cases):
    """Distinct cases, a bounded number of each kind. A log in both splits counts for fitting."""
    distinct = {}
    for case in sorted(cases, key=lambda case: case["split"]):
        distinct.setdefault(text.words(case["log"]), case)
    groups = defaultdict(dict)
    for words, case in distinct.items():
        groups[case["split"], case["kind"]][words] = case
    chosen = []
    for (split, kind), group in groups.items():
        room = (MOST_INNOCENT if kind == "innocent" else MOST_OF_A_KIND)[split]
        shown = {words: case for words, case in group.items() if case["shows_fault"]}
        bare = {words: case for words, case in group.items() if words not in shown}
        kept = _most_varied(bare, MOST_WITHOUT_SIGN[split])
        chosen += kept + _most_varied(shown, room - len(kept))
    return chosen


def _most_varied(cases_by_words, count):
    """Each next case is the one least like any that is already chosen."""
    likeness = dict.fromkeys(cases_by_words, 0.0)
    chosen = []
    while likeness and len(chosen) < count:
        best = min(likeness, key=likeness.get)
        chosen.append(cases_by_words[best])
        del likeness[best]
        for words in likeness:
            likeness[words] = max(likeness[words], len(words & best) / len(words | best))
    return chosen


def write(cases, folder):
    for split in MOST_OF_A_KIND:
        lines = sorted(json.dumps(case) + "\n" for case in cases if case["split"] == split)
        (folder / split).mkdir(parents=True, exist_ok=True)
        (folder / split / "cases.jsonl").write_text("".join(lines))
