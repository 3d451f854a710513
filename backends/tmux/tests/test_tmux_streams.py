"""The backend works in a program that has replaced its standard streams, as Textual does."""

import subprocess
import sys

import pytest

PROGRAM = """
import io, sys
import muxcore

class WriteOnly:
    def write(self, text): return len(text)
    def flush(self): pass

sys.stdout = sys.stderr = replacement = {replacement}
try:
    launch = muxcore.launch(["sh", "-c", "read line; echo got $line"], backend="tmux")
    launch.send("hello")
    launch.wait(timeout=30)
    assert "got hello" in launch.capture()
    launch.close()
    assert sys.stdout is replacement
finally:
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
"""


@pytest.mark.parametrize("replacement", ["WriteOnly()", "None", "io.StringIO()"])
def test_first_use_after_the_streams_were_replaced(harness, replacement):
    program = PROGRAM.format(replacement=replacement)
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
