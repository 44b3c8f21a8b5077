"""Read settings and the job's size from command lines and job scripts in a text."""

from __future__ import annotations

import re

from mpidoctor.logs import prose
from mpidoctor.logs.paste import Page
from mpidoctor.record.diagnosis import Evidence, Note
from mpidoctor.record.log import LogEvidence

_FAMILIES = (
    "OMPI_MCA|PMIX_MCA|PRTE_MCA|UCX|FI|PSM[23]?|MPIR_CVAR|MPICH|MV2|MVP|I_MPI|NCCL|HCOLL|RDMAV"
    "|IBV|HUGETLB|SLURM_MPI"
)
_VALUE = r"""(?:"([^"\n]*)"|'([^'\n]*)'|([^\s'"`]+))"""
_NAME = rf"((?:{_FAMILIES})_\w+)"
_LONG_DASH = "\u2013\u2014\u2212"
_MCA = re.compile(rf"(?<!\S)[-{_LONG_DASH}]{{1,2}}g?mca\s+(\w+)\s+{_VALUE}")
_ASSIGNMENT = re.compile(rf"(?<![\w$]){_NAME}={_VALUE}")
_TWO_WORDS = re.compile(rf"(?<!\S)(?:-{{1,2}}g?env|setenv)\s+{_NAME}\s+{_VALUE}")
_PMI = re.compile(r"--mpi[= ](?!list)(\w+)")
_ULIMIT = re.compile(r"\bulimit\s+(?:-[SH]\s+)?-[SH]?([lvdnus])\s+(unlimited|hard|\d+)")
_PROMPT = r"(?:(?:[^\n]{0,80}?[$%#>]|\++)\s+)?"
_COMMAND = re.compile(
    rf"{_PROMPT}(?:(?:env|time|exec|\w+=\S*)\s+)*"
    r"(?:(?P<launcher>(?:\S*/)?(?:mpirun|mpiexec|orterun|prterun|srun|aprun|flux run)"
    r"(?:[._]\w+)?)\s+[^:\s]"
    rf"|export\s|setenv\s|#SBATCH\s|(?:{_FAMILIES})_\w+=\S*\s*$)"
)
MENTION = re.compile(rf"mpirun|mpiexec|terun|srun |aprun|flux run|#SBATCH|(?:{_FAMILIES})_\w+[= ]")
_SUGGESTION = re.compile(r"\b(?:try|you (?:can|could|may|might|should)|for example)\b.*:\s*$", re.I)
_STATED = re.compile(
    rf"^[-*\u2022] +(?=`?(?:export )?(?:{_FAMILIES})_\w+=)"
    r"|\b(?:I|[Ww]e)(?: a[mr]e?|'m|'re)? (?:always )?"
    r"(?:set|export|use|using|have|run(?:ning)? with) "
)
# A setting that was only tried or advised is not one that the failing job had.
_TRIED = re.compile(
    r"\b(?:tr(?:y|ied|ying)|works?|workaround|fine|helps?|if|when|unless|without|instead|suggest\w*"
    r"|recommend\w*|should|could|fix\w*|goes away)\b",
    re.IGNORECASE,
)
_BAD_OPTION = re.compile(rf"(?<!\S)-?[{_LONG_DASH}]-?[A-Za-z][\w-]*")
_SIZES = {
    "ranks": re.compile(r"(?<!\S)(?:--?np?|--ntasks)[\s=]*(\d{1,9})(?!\S)"),
    "ranks_per_node": re.compile(
        r"(?<!\S)(?:--?npernode|--?ppn|--n?tasks-per-node|-perhost)[\s=]+(\d{1,9})(?!\S)"
    ),
}
_SLURM_NODES = re.compile(r"(?<!\S)(?:-N|--nodes)[\s=]*(\d{1,9})(?!\S)")
_OPENMPI_OPTION = re.compile(
    r"\s(?:\W{1,2}mca|-x|--?npernode|--oversubscribe|--allow-run-as-\w+)\s"
)
_HYDRA_OPTION = re.compile(r"\s-(?:genv\w*|ppn|launcher|print-all-exitcodes|perhost|hosts)\s")

_MAX_LAUNCHES = 100
# What large logs are searched for, beside the signatures' literals.
LITERALS = ["mpirun ", "mpiexec", "srun -", "export ", "#sbatch"]


def read_settings(text: str) -> dict[str, str]:
    """The settings in a command line, as environment variables."""
    settings = {}
    for pattern, prefix in ((_ASSIGNMENT, ""), (_TWO_WORDS, ""), (_MCA, "OMPI_MCA_")):
        for found in pattern.finditer(text):
            settings[prefix + found[1]] = found[2] or found[3] or (found[4] or "").rstrip(";")
    if found_pmi := _PMI.search(text):
        settings["SLURM_MPI_TYPE"] = found_pmi[1]
    for found in _ULIMIT.finditer(text):
        settings[f"ULIMIT_{found[1].upper()}"] = found[2]
    return settings


def read_commands(page: Page, source: str, evidence: LogEvidence) -> None:
    done = 0
    for mention in MENTION.finditer(page.text):
        start = page.line_start(mention.start())
        if start < done:
            continue
        done = page.line_end(start)
        end = min(page.message_span(start, mention.end())[1], start + 4000)
        command = _COMMAND.match(page.text[start:done][:1000]) or _COMMAND.match(
            page.text[start:end][:1000]
        )
        if not command:
            evidence.settings.update(_settings_in_passing(page, start, end))
            continue
        if prose.is_guess(page, mention.start(), mention.end()):
            continue
        if _SUGGESTION.search(page.text[max(0, start - 200) : start]):
            continue
        is_comment = re.match(r"#(?!SBATCH)", command.group()) and not command["launcher"]
        if not is_comment:
            where = Evidence(page.text[start:end][:400], source, page.line_number(start))
            read_command(page.text[start:end], command["launcher"] or "", where, evidence)
            if command["launcher"] and len(evidence.launches) < _MAX_LAUNCHES:
                evidence.launches.append((source, page.line_number(start)))
                evidence.launch_lines.append(page.text[start:end])


def _settings_in_passing(page: Page, start: int, end: int) -> dict[str, str]:
    """Return what a list item or a sentence of the writer's says is set."""
    line = page.text[start : min(end, page.line_end(start))]
    stated = None if page.is_printed(start) else _STATED.search(line)
    if not stated or _TRIED.search(page.text, max(0, start - 200), end):
        return {}
    if prose.is_guess(page, start + stated.end() - 1, start + stated.end()):
        return {}
    return read_settings(re.sub(r"[.,](?= |$)", "", line[stated.end() :]))


def read_command(text: str, launcher: str, where: Evidence, evidence: LogEvidence) -> None:
    damaged = _BAD_OPTION.search(text) if launcher else None
    if damaged and not any(note.id == "setting-ignored" for note in evidence.notes):
        advice = (
            f"'{damaged.group()}' begins with a long dash, which mailers and word processors make "
            "of '--'. The launcher does not read it as an option; type it again."
        )
        evidence.notes.append(Note("setting-ignored", advice, evidence=[where]))
    evidence.settings.update(read_settings(re.sub(rf"[{_LONG_DASH}]-?g?mca", "", text)))
    is_slurm = launcher.endswith("srun") or "#SBATCH" in text
    if launcher.endswith("srun"):
        evidence.facts["launcher"] = "srun"
    elif launcher.endswith("flux run"):
        evidence.facts["launcher"] = "flux"
    elif launcher.endswith("mpirun_rsh"):
        evidence.facts["launcher"] = "mpirun_rsh"
    elif launcher.endswith(("terun", ".openmpi")) or (launcher and _OPENMPI_OPTION.search(text)):
        evidence.facts["launcher"] = "openmpi"
    elif launcher.endswith((".hydra", ".mpich")) or (launcher and _HYDRA_OPTION.search(text)):
        evidence.facts["launcher"] = "hydra"
    if "SLURM_MPI_TYPE" in evidence.settings:
        evidence.facts["pmi"] = evidence.settings["SLURM_MPI_TYPE"]
    if launcher or is_slurm:
        sizes = {**_SIZES, "nodes": _SLURM_NODES} if is_slurm else _SIZES
        for name, pattern in sizes.items():
            if found := pattern.search(text):
                evidence.facts[name] = str(int(found[1]))
