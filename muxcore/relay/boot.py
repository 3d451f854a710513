"""The script that starts a relay: `python -I -S boot.py`.

It imports `host` and the log's `recorder` as top-level names, so a pane pays for neither muxcore's
imports nor `site`.
"""

import importlib
import os
import sys

if __name__ == "__main__":
    here = os.path.dirname(__file__)
    sys.path += [here, os.path.join(os.path.dirname(here), "logs")]
    importlib.import_module("host.start").main(*sys.argv[1:])
