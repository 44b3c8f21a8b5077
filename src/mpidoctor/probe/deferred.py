"""Put off an import that another module makes and may never use."""

import importlib
import sys
from types import ModuleType


def defer_import(name: str) -> None:
    """LazyLoader cannot serve: before Python 3.12, an import statement sets it off."""

    def load(attribute: str) -> object:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]
        return getattr(importlib.import_module(name), attribute)

    stand_in = ModuleType(name)
    stand_in.__dict__["__getattr__"] = load
    sys.modules.setdefault(name, stand_in)
