"""Take the remedies for a stack from the knowledge, and run a healthy job under each."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.diagnose.advice import Adviser
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.commands import read_settings
from mpidoctor.record.case import Case
from mpidoctor.record.log import LogEvidence
from tests.facilities.user import as_ordinary_user

# Transports that only an adapter gives, and those of them that Soft-RoCE has.
NEEDS_ADAPTER = re.compile(r"(UCX_TLS|FI_PROVIDER)=(rc|ud|dc|verbs|mlx|efa|cxi|opx|psm)")
SOFT_ROCE_HAS = re.compile(r"(UCX_TLS|FI_PROVIDER)=(rc|ud|verbs)")
# What the reader must fill in. Only an interface is known here.
_PLACEHOLDER = re.compile(r"\b(FOLDER|NODE|COUNT|THREADS|INDEX|NAME|SIZE)\b|\.\.\.")
_ONLY_VARIABLES = re.compile(r"((export|unset|ulimit) .*\n?)+")


def _own_interface():
    """One with an IPv4 route, since PRRTE does not start on the loopback alone."""
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    return routes[0].split()[0] if routes else "lo"


def scripts_for(command, **facts):
    """By remedy, the shell code that a user with this job is shown and can run as it is."""
    knowledge = load_knowledge()
    log = LogEvidence(settings=read_settings(command), launch_lines=[command])
    adviser = Adviser(ParsedCase(Case(log=log, facts=facts), knowledge))
    scripts = {}
    for cause in knowledge.causes.values():
        for remedy in adviser.remedies(cause):
            script = (remedy.command or "").replace("INTERFACE", _own_interface())
            if remedy.who == "admin" or remedy.applies_to or _PLACEHOLDER.search(script):
                continue
            # These are meant to stop a job that has no fast network.
            if cause.id == "slow-transport":
                continue
            if _ONLY_VARIABLES.fullmatch(script):
                script += f"\n{command}"
            if script.endswith(command.split()[-1]):
                scripts.setdefault(script, remedy)
            else:
                assert not remedy.settings, script
    return scripts


def for_host(scripts, done=()):
    """Less the remedies that need an adapter, and those that another job has run."""
    texts = {remedy.text for remedy in dict(done).values()}
    return {
        script: remedy
        for script, remedy in scripts.items()
        if remedy.text not in texts and not matches(remedy, NEEDS_ADAPTER)
    }


def stack_specific(scripts):
    """Less the remedies that are the same for every stack."""
    causes = load_knowledge().causes.values()
    general = {each.text for cause in causes for each in cause.remedy if not each.when}
    return {script: remedy for script, remedy in scripts.items() if remedy.text not in general}


def matches(remedy, pattern):
    return any(pattern.match(f"{name}={value}") for name, value in remedy.settings.items())


def assert_jobs_pass(scripts, folder, setup="", ranks=2):
    """Run each script on this machine, a few at a time, since small jobs mostly wait."""

    def run(numbered):
        number, script = numbered
        # Open MPI's jobs remove each other's session folder when they share TMPDIR.
        (own := folder / str(number)).mkdir()
        done = subprocess.run(
            [*as_ordinary_user(), "timeout", "-k", "5", "120", "bash", "-c", setup + script],
            env={"PATH": os.environ["PATH"], "HOME": str(own), "TMPDIR": str(own)},
            cwd=own,
            input="",
            capture_output=True,
            text=True,
        )
        has_passed = done.returncode == 0 and done.stdout.count(f" of {ranks} ok") == ranks
        return None if has_passed else f"{script}\n{done.stdout[-300:]}{done.stderr[:900]}"

    with ThreadPoolExecutor(3) as pool:
        failures = list(filter(None, pool.map(run, enumerate(scripts))))
    assert not failures, "\n\n".join(failures)
