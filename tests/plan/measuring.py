"""Measure a real stack's connections in the guest, and ask `plan` about the same job."""

import json
import re
import shlex
from pathlib import Path

from mpidoctor.capacity.models import demand_of
from mpidoctor.capacity.setup import Setup
from mpidoctor.knowledge.loader import load_knowledge

# Written by benchmarks/capacity.py.
MEASURED = Path(__file__).with_name("measured.json")


def measure(guest, stack, transport, ranks, settings):
    """Queue pairs on the node, less the device's own one, and rank 0's pinned bytes."""
    launcher = stack.launcher.replace("-np 2", f"-np {ranks}")
    if transport == "ucx-ud":
        launcher = launcher.replace("rc,self", "ud,self")
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in settings.items())
    done = guest.run(
        f"{stack.environment}{exports}{launcher} {stack.build('connected')}", timeout=120
    )
    found = re.search(r"measured VmPin: (\d+) kB .* qp (\d+)", done.stdout)
    assert found, done.stdout + done.stderr
    return int(found[2]) - 1, int(found[1]) * 1024


def predict(transport, ranks, version, settings):
    adapter = load_knowledge().adapters["rxe"]
    demand = demand_of(Setup(transport, 1, ranks, adapter, False, None, version, settings))
    return demand.total("node_queue_pairs"), demand.pinned_bytes


def measured_cases():
    return json.loads(MEASURED.read_text())
