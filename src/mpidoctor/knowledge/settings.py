"""Settings as environment variables. An MCA parameter and a ulimit have a prefix."""

from __future__ import annotations

from collections.abc import Mapping

MCA = "OMPI_MCA_"
ULIMIT = "ULIMIT_"


def merged_settings(wanted: Mapping[str, str], present: Mapping[str, str]) -> dict[str, str]:
    """What is left to change. An exclusion adds to the job's own list and does not replace it."""
    changes = {}
    for name, value in wanted.items():
        current = present.get(name, "")
        if value.startswith("^") and current and current != "all":
            excluded, listed = value[1:].split(","), current.lstrip("^").split(",")
            if current.startswith("^"):
                value = "^" + ",".join(dict.fromkeys(listed + excluded))
            elif name.startswith(MCA) or set(listed) & set(excluded):
                value = ",".join(item for item in listed if item not in excluded) or value
        if value != current:
            changes[name] = value
    return changes
