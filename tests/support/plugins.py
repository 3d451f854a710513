"""Installs a stand-in plugin as a real entry point, for the processes that a test starts."""

import os

SPEC = """
import muxcore
@muxcore.hookimpl
def muxcore_backend():
    return muxcore.BackendSpec({})
"""


def install(sandbox, name, source, group="muxcore"):
    sandbox.write("site/stand_in.py", source)
    sandbox.write("site/stand_in-1.dist-info/METADATA", "Name: stand-in\nVersion: 1\n")
    sandbox.write("site/stand_in-1.dist-info/entry_points.txt", f"[{group}]\n{name} = stand_in\n")
    os.environ["PYTHONPATH"] = str(sandbox.home / "site")
