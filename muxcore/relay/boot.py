"""The script that starts a relay: `python -I -S boot.py`.

It imports `host` as a top-level package, so a pane pays for neither muxcore's imports nor `site`.
"""

import importlib
import os
import sys

if __name__ == "__main__":
    sys.path.append(os.path.dirname(__file__))
    importlib.import_module("host.start").main(*sys.argv[1:])
