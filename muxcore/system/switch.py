"""Which system's layer is in use. The runner reads this too, so it imports only C modules.

On Linux, MUXCORE_TEST_SYSTEM=darwin runs the macOS layer on a stand-in for its kernel, and
MUXCORE_TEST_SYSTEM=darwin-sandboxed on a stand-in that refuses every question.
"""

import posix
import sys

STAND_IN = posix.environ.get(b"MUXCORE_TEST_SYSTEM", b"") if sys.platform == "linux" else b""
IS_LINUX = sys.platform == "linux" and not STAND_IN.startswith(b"darwin")
