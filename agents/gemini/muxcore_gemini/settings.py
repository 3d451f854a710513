"""Reads Gemini CLI's own settings."""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from muxcore.agent_protocol import AgentProcess

_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_FOR_SIDE_REQUESTS = re.compile(  # the aliases whose limits cut no answer
    "classifier|completion|helper|corrector|summarizer|web-|loop-|fixer|checker|compress|snapshot"
)


def read(path: Path) -> dict[str, Any]:
    """Gemini CLI reports a file that is broken."""
    try:
        return dict(json.loads(_COMMENT.sub(r"\1", path.read_text("utf-8-sig"))))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or env.get("HOME") or os.path.expanduser("~"), ".gemini")


def output_limits(process: AgentProcess) -> Iterator[int]:
    """Its models stop a little short of a limit."""
    system = process.env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or "/etc/gemini-cli/settings.json"
    own = [folder / "settings.json" for folder in (home(process.env), Path(process.cwd, ".gemini"))]
    for path in filter(os.path.isfile, [*own, Path(system)]):
        with contextlib.suppress(TypeError, AttributeError):
            for each in _for_answers(read(path).get("modelConfigs", {})):
                config = each.get("modelConfig", {}).get("generateContentConfig", {})
                if limit := config.get("maxOutputTokens"):
                    yield from range(limit - min(36, 4 + limit // 50), limit + 1)


def _for_answers(configs: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    for name, alias in (configs.get("aliases", {}) | configs.get("customAliases", {})).items():
        if not _FOR_SIDE_REQUESTS.search(name):
            yield alias
    for override in (*configs.get("overrides", ()), *configs.get("customOverrides", ())):
        match = override.get("match", {})
        is_subagents = match.get("overrideScope", "core") != "core"
        if not (is_subagents or _FOR_SIDE_REQUESTS.search(match.get("model", ""))):
            yield override
