"""What the probe writes and the host reads back.

These are dataclasses, which msgspec decodes directly; a NamedTuple is written as an array. Give
each dataclass a docstring: making one up for it is a good part of the cost of importing it.
"""
