"""Where pi keeps its sessions and extensions, given its arguments and environment."""

import contextlib
import glob
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from muxcore.agent_toolkit import option


class Files(NamedTuple):
    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str]

    def session_directory(self) -> str:
        chosen = [
            option(self.argv, "--session-dir"),
            self.env.get("PI_CODING_AGENT_SESSION_DIR"),
            *(_settings(directory).get("sessionDir") for directory in self._configurations()),
        ]
        for path in chosen:
            if path and isinstance(path, str):
                return self._resolve(path)
        name = re.sub(r"[/\\:]", "-", self.cwd.removeprefix("/"))
        return os.path.join(self._agent_directory(), "sessions", f"--{name}--")

    def named_session(self) -> str | None:
        """The session that the arguments name, by its path or by the start of its id."""
        name = option(self.argv, "--session", "--session-id")
        if not name or option(self.argv, "--no-session") is not None:
            return None
        if "/" in name or name.endswith(".jsonl"):
            return self._resolve(name)
        found = self._find(f"*_{glob.escape(name)}.jsonl") or self._find(f"*_{glob.escape(name)}*")
        return found[0] if len(found) == 1 else None

    def sessions(self) -> list[str]:
        """`/new` begins a session beside the one that the arguments name, wherever that is."""
        named = self.named_session()
        beside = os.path.dirname(named) if named else self.session_directory()
        folders = {self.session_directory(), beside}
        return [path for folder in folders for path in self._find("*.jsonl", folder)]

    def may_have_extensions(self) -> bool:
        if option(self.argv, "-e", "--extension") is not None:
            return True
        if option(self.argv, "-ne", "--no-extensions") is not None:
            return False
        return any(
            glob.glob("extensions/*", root_dir=directory)
            or any(map(_settings(directory).get, ("extensions", "packages")))
            for directory in self._configurations()
        )

    def _find(self, pattern: str, folder: str | None = None) -> list[str]:
        return glob.glob(os.path.join(glob.escape(folder or self.session_directory()), pattern))

    def _configurations(self) -> list[str]:
        """The project's directory, whose settings win, and then the user's."""
        return [os.path.join(self.cwd, ".pi"), self._agent_directory()]

    def _agent_directory(self) -> str:
        chosen = option(self.argv, "--agent-dir") or self.env.get("PI_CODING_AGENT_DIR")
        return self._resolve(chosen or "~/.pi/agent")

    def _resolve(self, path: str) -> str:
        if path == "~" or path.startswith("~/"):
            path = (self.env.get("HOME") or os.path.expanduser("~")) + path[1:]
        return os.path.normpath(os.path.join(self.cwd, path))


def _settings(directory: str) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, RecursionError):
        with open(os.path.join(directory, "settings.json"), "rb") as file:
            settings = json.load(file)
        if isinstance(settings, dict):
            return settings
    return {}
