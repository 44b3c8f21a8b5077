"""What share of a library's own error messages is recognised.

    python benchmarks/upstream.py ucx PATH/TO/ucx.git v1.12.1 v1.20.0

The messages are read from those releases in a git clone, and get dummy arguments. What the
library's prefix alone would give, such as "UCX ERROR", does not count.
"""

import argparse
import io
import re
import subprocess
import tarfile
from collections import Counter
from typing import NamedTuple

from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.events import EventReader
from mpidoctor.logs.match import Matcher
from mpidoctor.logs.paste import pages

RULE = "-" * 74
STRING = r'"(?:[^"\\\n]|\\.)*"'
CONVERSION = re.compile(r"%[-+ #0-9.*]*(?:hh|ll|[hlzjt])?([a-zA-Z])")


class Library(NamedTuple):
    paths: str
    # The macros that print an error, or "help" or "errnames" for those kinds of file.
    printers: str
    line: str


HELP = Library(":(glob)**/help*.txt", "help", f"{RULE}\n{{}}\n{RULE}")
LIBRARIES = {
    "ucx": Library("src/uc[mpst]/*.c", r"uc[sm]_(?:error|fatal)", "x.c:1 UCX  ERROR {}"),
    "libfabric": Library(
        "src/*.c prov/*.c",
        r"(?:FI|VERBS|VRB|EFA|CXIP|TXC|RXC|PSMX\d)_WARN(?:_ONCE)?",
        "libfabric:1:core:core:f():1<warn> {}",
    ),
    "openmpi": HELP,
    "prrte": HELP,
    "pmix": HELP,
    "mpich": Library("src/*errnames.txt", "errnames", "MPID_f(1): {}"),
    "hydra": Library(
        "src/pm/hydra/*.c",
        r"HYDU_(?:ERR_POP|ERR_SETANDJUMP|ERR_CHKANDJUMP|error_printf)",
        "[mpiexec@n1] f (x.c:1): {}",
    ),
    "nccl": Library("src/*.cc src/*.h", "WARN", "n1:1:1 [0] x.cc:1 NCCL WARN {}"),
    # What a job's output can hold: not the controller's or the admin commands'.
    "slurm": Library(
        "src/srun/*.c src/api/step_*.c src/slurmd/slurmstepd/*.c src/plugins/mpi/*.c "
        "src/plugins/task/*.c",
        r"error|fatal|PMIXP_ERROR(?:_STD|_NO)?",
        "srun: error: {}",
    ),
}


def files_of(clone, release, paths):
    command = ["git", "-C", clone, "archive", release, "--", *paths.split()]
    packed = subprocess.run(command, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        for member in archive:
            if member.isfile() and not re.search(r"\b(?:tests?|examples?)/", member.name):
                yield archive.extractfile(member).read().decode(errors="replace")


def formats_in(text, printers):
    if printers == "help":
        parts = re.split(r"^\[(.*)\]\s*$", re.sub(r"(?m)^#.*\n", "", text), flags=re.M)
        topics = list(zip(parts[1::2], parts[2::2]))
        # PRRTE and PMIx keep their manuals in the same files, with a topic for each option.
        options = re.findall(r"(?<![\w-])--?([\w:-]+)", dict(topics).get("usage", ""))
        messages = (x for name, x in topics if name not in options)
        return [x for x in messages if not re.search(r"Usage:|\.\. ", x) and x.count("\n") < 45]
    if printers == "errnames":
        return re.findall(r"^\*\*[^:\n]+:(.+)", text.replace("\\\n", ""), re.M)
    calls = re.findall(rf'\b(?:{printers})\s*\([^";]*((?:{STRING}\s*(?:PRI\w+\s*)?)+)', text)
    joined = (re.sub(r'"\s*PRI\w+', 'd"', call) for call in calls)
    return ["".join(piece[1:-1] for piece in re.findall(STRING, call)) for call in joined]


def with_dummies(text):
    text = CONVERSION.sub(lambda found: "7" if found[1] in "diuxXpfgo" else "x", text)
    return text.replace("\\n", "\n").replace('\\"', '"').replace("\\t", " ").strip()


class Reading:
    def __init__(self, line):
        knowledge = load_knowledge()
        self._line, self._matcher, self._events = line, Matcher(knowledge), EventReader(knowledge)
        self._signatures = knowledge.signatures
        self._of_prefix = self._parts("x")

    def _parts(self, message):
        page = pages(self._line.format(message))[0]
        hits, events = self._matcher.hits(page, ""), list(self._events.error_lines(page))
        words = {
            part
            for x in events
            for part in (*x.event.operations, *x.event.objects, *x.event.troubles)
        }
        known = (self._signatures[hit.signature] for hit in hits if hit.signature)
        signatures = {entry.id for entry in known if entry.role != "clue"}
        return signatures, {(hit.call, hit.outcome) for hit in hits if not hit.signature}, words

    def kind_of(self, message):
        kinds = ("a signature", "an event in the table", "another event")
        parts = zip(kinds, self._parts(message), self._of_prefix)
        return next((kind for kind, found, anyway in parts if found - anyway), "nothing")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=LIBRARIES)
    parser.add_argument("clone")
    parser.add_argument("releases", nargs="+")
    parser.add_argument("--list", action="store_true", help="print each message with its kind")
    arguments = parser.parse_args()
    library = LIBRARIES[arguments.library]
    reading = Reading(library.line)
    for release in arguments.releases:
        texts = files_of(arguments.clone, release, library.paths)
        found = {with_dummies(x) for text in texts for x in formats_in(text, library.printers)}
        # A format that is all arguments has no words of its own.
        kinds = {x: reading.kind_of(x) for x in sorted(found) if re.search("[A-Za-z]{3}", x)}
        for message, kind in kinds.items() if arguments.list else ():
            print(f"{kind}: {' '.join(message.split())[:300]}")
        counts = Counter(kinds.values())
        shares = ", ".join(f"{kind} {n / len(kinds):.0%}" for kind, n in sorted(counts.items()))
        known = 1 - counts["nothing"] / len(kinds)
        print(f"{arguments.library} {release}: {known:.1%} of {len(kinds)} ({shares})")


if __name__ == "__main__":
    main()
