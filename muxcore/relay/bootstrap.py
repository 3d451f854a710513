"""The script that starts a relay, under `python -I -S`.

It puts empty packages in the place of muxcore's own, so that `host.py` can import the few files
that it needs without running any package's `__init__.py`.
"""

import importlib
import os
import sys
import types

if __name__ == "__main__":
    root = os.path.dirname(os.path.dirname(__file__))
    for name in ("muxcore", "muxcore.logs", "muxcore.relay"):
        sys.modules[name] = package = types.ModuleType(name)
        package.__path__ = [os.path.join(root, *name.split(".")[1:])]
    importlib.import_module("muxcore.relay.host").main(*sys.argv[1:])
