"""The last release, from the repository's history, to be measured beside this version."""

import atexit
import compileall
import functools
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

RELEASE = "942c9e9"
VERSIONS = ("this version", RELEASE)
_ROOT = Path(__file__).resolve().parents[1]


def python(version: str) -> list[str]:
    """The command that starts Python with that version of muxcore."""
    path = [f"PYTHONPATH={_search_path()}"] if version == RELEASE else []
    return ["env", *path, sys.executable, "-P"]


def result_of(version: str, code: str, *arguments: str) -> Any:
    """What the code prints as JSON. Each version has a state directory of its own."""
    state = f"MUXCORE_STATE_DIR={Path.home() / f'state-{VERSIONS.index(version)}'}"
    return json.loads(
        subprocess.check_output(["env", state, *python(version), "-c", code, *arguments])
    )


@functools.cache
def _search_path() -> str:
    folder = Path(tempfile.mkdtemp(dir="/tmp"))  # not in a sandbox's, which goes with it
    atexit.register(shutil.rmtree, folder)
    archive = subprocess.check_output(["git", "-C", _ROOT, "archive", RELEASE])
    subprocess.run(["tar", "-xC", folder], input=archive, check=True)
    compileall.compile_dir(folder, quiet=2)
    return ":".join(map(str, [folder, *folder.glob("backends/*"), *folder.glob("agents/*")]))
