"""Made-up jobs, as outputs and as summaries."""

import io
import json
from contextlib import redirect_stdout

from mpidoctor.cli.main import main
from mpidoctor.jobs.summary import JobSummary

NODES = [f"node{number:02}" for number in range(1, 25)]
OUTPUTS = {
    "memlock-limit": (
        "[1798176937.471562] [{node}:169  :0]           ib_md.c:308  UCX  ERROR ibv_reg_mr("
        "address=0x7f2a8ff7b000, length=544768, access=0xf) failed: Cannot allocate memory : "
        "Please set max locked memory (ulimit -l) to 'unlimited' (current: 64 kbytes)\n"
    ),
    "out-of-memory": (
        "slurmstepd: error: Detected 1 oom_kill event in StepId={id}.0. Some of the step tasks "
        "have been OOM Killed.\nsrun: error: {node}: task 3: Out Of Memory\n"
    ),
    "application-crash": (
        "[{node}:00191] *** Process received signal ***\n"
        "[{node}:00191] Signal: Segmentation fault (11)\n"
    ),
    "time-limit": (
        "slurmstepd: error: *** JOB {id} ON {node} CANCELLED AT 2026-03-01T10:00:00 DUE TO TIME "
        "LIMIT ***\n"
    ),
    "unrecognised": "FATAL: the widget {id} is stale in /scratch/u{id}/case.h5 on {node}\n",
    None: "step 100, residual 1.0e-9\ndone\n",
}


def output(trouble, node="node01", job_id=1):
    return OUTPUTS[trouble].format(node=node, id=job_id)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def text_of(*arguments):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as printed:
        status = main(list(map(str, arguments)))
        printed.flush()
        return status, printed.buffer.getvalue().decode()


def jobs(*arguments):
    return json.loads(text_of("jobs", "--json", *arguments)[1])


def counts(result):
    causes = {each["cause"]: each["jobs"] for each in result["causes"]}
    return causes | {each["ending"]: each["jobs"] for each in result["other_endings"]}


def summary(nodes, cause=None, **more):
    return JobSummary(
        key="",
        id="1",
        nodes=nodes if isinstance(nodes, str) or nodes is None else ",".join(nodes),
        cause=cause,
        job_failed=bool(cause),
        **{"user": "u", "confidence": cause and "likely", **more},
    )
