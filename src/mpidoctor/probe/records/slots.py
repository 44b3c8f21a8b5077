"""The options of a record's dataclass that depend on the version of Python."""

import sys

# Without slots, which came with Python 3.10, a large job's record takes a quarter more memory.
SLOTS = {"slots": True} if sys.version_info >= (3, 10) else {}
