"""Measure real stacks in the guest beside `plan`'s predictions, and save them for the tests.

Run `lab/setup` first, then: python -m benchmarks.capacity
"""

import json

from tests.facilities import stacks
from tests.facilities.guest import running_guest
from tests.plan.measuring import MEASURED, measure, predict

QUEUES = "OMPI_MCA_btl_openib_receive_queues"
OLD_DEFAULT = "P,128,256,192,128:S,2048,256,128,32:S,12288,256,128,32:S,65536,256,128,32"
VERSIONS = {"openib": "4.1", "ompi5": "1.22", "mvapich": "1.18", "impi": "1.13"}


def rxm(receives, sends=15, **more):
    """rxm takes 1024 completion entries for each, so Soft-RoCE cannot hold its default sizes."""
    sizes = {"MSG_RX_SIZE": str(receives), "MSG_TX_SIZE": str(sends), **more}
    return {f"FI_OFI_RXM_{name}": size for name, size in sizes.items()}


CASES = [
    ("openib", "openib", 2, {QUEUES: "P,65536,256,192,128"}),
    ("openib", "openib", 4, {QUEUES: OLD_DEFAULT}),
    ("openib", "openib", 3, {QUEUES: "P,4096,32:P,65536,16"}),
    ("openib", "openib", 5, {QUEUES: "P,256,64:S,65536,512,256,16,300"}),
    ("openib", "openib", 3, {QUEUES: "P,128,256,192,128:S,2048,1024,1008,64:S,65536,1024,1008,64"}),
    ("openib", "openib", 4, {QUEUES: "P,128,256,192,128:P,65536,64,48,32"}),
    ("openib", "openib", 6, {QUEUES: "P,128,64,32,32:P,12288,32,24,4:P,65536,8,6,2"}),
    ("openib", "openib", 3, {QUEUES: "P,12288,16,12,4,20:P,65536,40,30,20,30"}),
    ("openib", "openib", 2, {QUEUES: "P,128,64,32,32:S,65536,128,64,32"}),
    ("openib", "openib", 3, {QUEUES: "P,256,64:S,12288,128,64,32:S,65536,512,256,16,300"}),
    ("mvapich", "ucx-rc", 2, {}),
    ("ompi5", "ucx-rc", 3, {"UCX_IB_NUM_PATHS": "2"}),
    ("ompi5", "ucx-rc", 2, {"UCX_IB_NUM_PATHS": "4"}),
    ("ompi5", "ucx-rc", 5, {}),
    ("ompi5", "ucx-rc", 3, {"UCX_IB_RX_QUEUE_LEN": "512"}),
    ("ompi5", "ucx-rc", 2, {"UCX_RC_VERBS_SEG_SIZE": "16384"}),
    ("mvapich", "ucx-ud", 3, {}),
    ("impi", "ofi-rxm", 2, rxm(16)),
    ("impi", "ofi-rxm", 6, rxm(24, 7)),
    ("impi", "ofi-rxm", 3, rxm(16, BUFFER_SIZE="32768")),
    ("impi", "ofi-rxm-srx", 4, rxm(128, USE_SRX="1")),
    ("impi", "ofi-rxm-srx", 2, rxm(4096, USE_SRX="1")),
]


def main():
    rows = []
    with running_guest() as guest:
        built = {name: getattr(stacks, name)(guest.new_folder(name)) for name in VERSIONS}
        for name, transport, ranks, settings in CASES:
            job = {"transport": transport, "ranks": ranks, "settings": settings}
            pairs, pinned = measure(guest, built[name], **job)
            job["version"] = VERSIONS[name]
            rows.append({"stack": name, "job": job, "queue_pairs": pairs, "pinned_bytes": pinned})
            planned_pairs, planned = predict(**job)
            print(
                f"| {transport}, {name} | {ranks} | {planned_pairs}, {pairs} | "
                f"{planned >> 10:,}, {pinned >> 10:,} | {planned / pinned - 1:+.1%} | {settings}",
                flush=True,
            )
    MEASURED.write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")


if __name__ == "__main__":
    main()
