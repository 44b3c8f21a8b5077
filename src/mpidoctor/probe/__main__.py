"""Start the probe without the rest of mpidoctor: from its zipapp, or from this folder."""

import importlib
import os
import sys

home = os.path.dirname(os.path.abspath(__file__))
# In the zipapp the package lies beside this file. Either way the standard library comes first.
sys.path = [entry for entry in sys.path if os.path.abspath(entry) != home]
sys.path.append(os.path.dirname(home) if os.path.isdir(home) else home)
importlib.import_module("probe.main").main(sys.argv[1:])
