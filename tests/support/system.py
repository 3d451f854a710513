"""Which system's layer the tests run on.

On Linux, MUXCORE_TEST_SYSTEM=darwin selects the macOS layer on a stand-in for its kernel, and
MUXCORE_TEST_SYSTEM=darwin-sandboxed on a stand-in that refuses every question.
"""

import importlib
import os
import sys

_STAND_IN = os.path.join(os.path.dirname(__file__), "darwin")
_SELECTED = os.environ.get("MUXCORE_TEST_SYSTEM", "")

IS_LINUX = sys.platform == "linux" and not _SELECTED.startswith("darwin")


def use_darwin(system="darwin"):
    """Applies to the processes that are started from now on."""
    if sys.platform == "linux":
        os.environ["MUXCORE_TEST_SYSTEM"] = system
        paths = [_STAND_IN, os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def use_selected():
    """Applies to this process too, so it must come before any import of muxcore."""
    if sys.platform == "linux" and not IS_LINUX:
        assert "muxcore.system.processes" not in sys.modules, "too late to select the system"
        use_darwin(_SELECTED)
        sys.path.append(_STAND_IN)
        importlib.import_module("darwin_switch").patch_imports()
