"""Score `explain` on folders of logs with known causes.

Each folder holds a cases.jsonl with one object a line: `id`; `causes` (accepted answers; ["none"]
for a failure outside our field; [] when nobody knows); `decidable` (whether the log alone settles
it); and `not_causes` (which must not be called likely). The output is in the field `log`, or else
in the file ID.log.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import mpidoctor

TARGETS = {
    "first finding right, decidable cases": 0.92,
    "right cause in the first three, labelled faults": 0.90,
    "no likely finding, decidable 'none' cases": 1.0,
    "likely findings that are right": 0.95,
    "decidable faults answered likely": 0.70,
    "no excluded cause called likely": 1.0,
    "unresolved cases recognised": 0.0,
}


def read_cases(folder):
    lines = (folder / "cases.jsonl").read_text(encoding="utf-8").split("\n")
    return [json.loads(line) for line in lines if line.strip()]


def explain(case, folder):
    if "log" in case:
        return mpidoctor.explain_text(case["log"])
    return mpidoctor.explain(folder / f"{case['id']}.log")


def score(case, diagnosis):
    """Whether the case passes each measure that applies to it, in the order of TARGETS."""
    accepted, decidable = case["causes"], case["decidable"]
    found = [finding.cause for finding in diagnosis.findings]
    sure = [finding.cause for finding in diagnosis.findings if finding.confidence != "possible"]
    is_none = accepted == ["none"]
    is_fault = bool(accepted) and not is_none
    is_scored = is_fault or (is_none and decidable)
    is_unknown = any(note.id == "nothing-recognised" for note in diagnosis.notes)
    measures = [
        (decidable and is_scored, [*found, "none"][0] in accepted),
        (is_fault, any(cause in accepted for cause in found[:3])),
        (is_none and decidable, not sure),
        (is_scored and sure, all(cause in accepted for cause in sure)),
        (is_fault and decidable, bool(sure)),
        (case.get("not_causes"), not set(sure) & set(case.get("not_causes", []))),
        (not accepted, not is_unknown),
    ]
    return {name: passed for name, (applies, passed) in zip(TARGETS, measures) if applies}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--misses", action="store_true", help="list the cases that miss")
    arguments = parser.parse_args()
    results = defaultdict(list)
    for folder in arguments.folders:
        for case in read_cases(folder):
            diagnosis = explain(case, folder)
            passes = score(case, diagnosis)
            for name, passed in passes.items():
                results[name].append(passed)
            missed = [name for name, passed in passes.items() if not passed]
            if missed and arguments.misses:
                found = [f"{each.cause} ({each.confidence})" for each in diagnosis.findings[:3]]
                print(f"{case['id']}: wanted {case['causes']}, got {found}; missed {missed}")
    all_met = True
    for name, target in TARGETS.items():
        if outcomes := results[name]:
            share = sum(outcomes) / len(outcomes)
            all_met &= share >= target
            verdict = "" if share >= target else f"  below the target of {target:.0%}"
            print(f"{name:50} {sum(outcomes):4}/{len(outcomes):<4} {share:6.1%}{verdict}")
    return 0 if all_met else 1


if __name__ == "__main__":
    raise SystemExit(main())
