"""Version 1 chooses its own ids for sessions. Its log tells which one a process is in."""

import contextlib
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence

from muxcore.agent_protocol import AgentProcess, Conversation
from muxcore.agent_toolkit import INVISIBLE, option
from muxcore.entries import Limit, Prompt
from muxcore_opencode import commands, database
from muxcore_opencode.database import Unreadable
from muxcore_opencode.v1 import log, permissions, transcript
from muxcore_opencode.v1.database import Session

_SLACK = 30.0  # seconds by which a session may seem older than its process
_COUNTDOWN = 10.0  # seconds after an error, by which the screen counts down to the next try
_LABEL = re.compile(r".* \([0-9a-f]{8}\)")


class Version1:
    subcommands = frozenset({
        "acp", "agent", "auth", "completion", "db", "debug", "export", "github", "import", "mcp",
        "models", "plug", "plugin", "providers", "serve", "session", "stats", "uninstall",
        "upgrade", "web",
    })  # fmt: skip
    read = staticmethod(transcript.read)
    grant = staticmethod(permissions.grant)

    def limit(self, process: AgentProcess, shown: Limit | None) -> Limit | None:
        """The log has all of the error's words. Only the screen has the time."""
        if not (logged := log.limit(process)):
            return shown
        if shown:
            return logged._replace(until=shown.until)
        is_due_on_screen = time.time() < (logged.time or 0) + _COUNTDOWN
        has_screen = not commands.is_one_shot(commands.argv_of(process))
        return None if is_due_on_screen and has_screen else logged

    def transcript(self, process: AgentProcess) -> str | None:
        argv, files = commands.argv_of(process), log.files_of(process)
        found = log.last_session(files)
        if not (found or process.transcript):
            if _LABEL.fullmatch(title := option(argv, "--title") or ""):
                return _titled(_sessions(process, process.started_at - _SLACK), title)
            if option(argv, "--fork") is None:
                found = option(argv, "-s", "--session")
        held = {path for path, _ in files}
        for path in database.locations(process.env) if found else ():
            if os.path.realpath(path) in held:
                with contextlib.suppress(Unreadable):
                    return str(Session(path, found or "").root())
        return None

    def candidates(self, process: AgentProcess, since: float) -> Iterable[str]:
        return map(str, _sessions(process, since))

    def start(self, conversation: Conversation, prompt: str | None) -> Sequence[str]:
        if conversation.interactive:
            return commands.interactive(conversation.args, prompt)
        title = f"--title={' '.join((prompt or '').split())[:50]} {_label(conversation)}"
        has_title = option(["opencode", *conversation.args], "--title") is not None
        return commands.one_shot([*conversation.args, *([] if has_title else [title])], prompt)

    def resuming_args(self, conversation: Conversation, session: str) -> Sequence[str]:
        return commands.in_session(conversation.args, session)

    def find_transcript(self, conversation: Conversation, prompt: str, since: float) -> str | None:
        """OpenCode chooses its own ids, so this goes by the title, or else the first prompt."""
        argv = ["opencode", *([] if conversation.interactive else ["run"]), *conversation.args]
        titles = _titles(conversation.env, commands.directory(conversation.cwd, argv), since)
        if titled := _titled(titles, _label(conversation)):
            return titled
        found = [each for each in map(str, titles) if _began_with(each, prompt, since)]
        return found[0] if len(found) == 1 else None


def _sessions(process: AgentProcess, since: float) -> dict[Session, str]:
    return _titles(process.env, commands.directory(process.cwd, commands.argv_of(process)), since)


def _titles(env: Mapping[str, str], directory: str, since: float) -> dict[Session, str]:
    found = database.sessions(env, "session", directory, since)
    return {Session(path, name): title for path, name, title in found}


def _titled(titles: dict[Session, str], ending: str) -> str | None:
    return next((str(each) for each, title in titles.items() if title.endswith(ending)), None)


def _began_with(session: str, prompt: str, since: float) -> bool:
    first = next(
        (each for each in transcript.read(session, None) if isinstance(each, Prompt)), None
    )
    if not first or (first.time or 0) < since:
        return False
    return first.text.replace(INVISIBLE, "").split() == prompt.split()


def _label(conversation: Conversation) -> str:
    return f"({conversation.id[:8]})"
