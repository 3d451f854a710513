"""The agent protocol, for OpenCode. Its two versions share little but the screen."""

import time
from collections.abc import Iterable, Mapping, Sequence

from muxcore.agent_protocol import AgentProcess, Conversation, Grant, Observation, Permissions
from muxcore.agent_toolkit import is_program, option, unrecognised
from muxcore.entries import Entry, Mark
from muxcore.screen import Screen
from muxcore_opencode import commands, dialogs, errors, screens, versions
from muxcore_opencode.resuming import RESUMING
from muxcore_opencode.v1.agent import Version1
from muxcore_opencode.v2.agent import Version2
from muxcore_opencode.v2.database import TAG, Session

_LAG = 30.0  # seconds, at most
_STARTUP = 30.0  # seconds, on a busy machine
_FIRST, _SECOND = Version1(), Version2()


class OpenCode:
    resumes_without_prompt = True  # version 1 ignores --prompt when it is given a session
    resuming = RESUMING
    keystrokes = staticmethod(commands.keystrokes)
    is_false_start = staticmethod(errors.is_false_start)

    def recognises(self, argv: Sequence[str]) -> bool:
        names = ("opencode", "opencode2", "opencode.exe")
        if not any(is_program(argv, name, "opencode-ai", "@opencode/cli") for name in names):
            return False
        if option(argv, "-h", "--help", "-v", "--version") is not None:
            return False
        # A subcommand of one version, such as `api` or `web`, is a directory to the other.
        if (word := commands.operand(argv)) in _FIRST.subcommands ^ _SECOND.subcommands:
            return word not in (_SECOND if versions.names_second(argv) else _FIRST).subcommands
        return word not in _FIRST.subcommands

    def observe(self, process: AgentProcess, screen: Screen) -> Observation:
        is_one_shot = commands.is_one_shot(commands.argv_of(process))
        seen = dialogs.read(Observation("working") if is_one_shot else screens.read(screen), screen)
        if not (turn := process.turn) or turn.state != "working":
            seen = seen._replace(limit=None)  # the screen lags behind the database
        elif seen.activity == "working":
            if _of_transcript(process.transcript or "") is _SECOND:  # which records its limits
                return seen._replace(limit=None)
            return seen._replace(limit=_FIRST.limit(process, seen.limit))
        elif seen.activity == "idle" and time.time() < (turn.began or 0) + _LAG:
            return Observation("working", box=seen.box)
        return unrecognised(process, _STARTUP) if seen.activity == "unknown" else seen

    def transcript(self, process: AgentProcess) -> str | None:
        return _of_process(process).transcript(process)

    def candidates(self, process: AgentProcess, since: float) -> Iterable[str]:
        return _of_process(process).candidates(process, since)

    def began_anew(self, process: AgentProcess) -> bool:
        """Only its home screen has this placeholder."""
        rows = process.screen.rows if process.screen else ()
        return any(row.lstrip().startswith("┃  Ask anything") for row in rows)

    def read(self, transcript: str, since: str | None) -> Iterable[Entry | Mark]:
        return _of_transcript(transcript).read(transcript, since)

    def conversation_id(self, transcript: str) -> str:
        return transcript.rpartition("#")[2].removeprefix(TAG)

    def start(self, conversation: Conversation, prompt: str | None) -> Sequence[str]:
        return _installed(conversation).start(conversation, prompt)

    def resume(self, conversation: Conversation, prompt: str) -> Sequence[str]:
        session = self.conversation_id(conversation.transcript or "")
        args = _installed(conversation).resuming_args(conversation, session)
        if conversation.interactive:
            return commands.interactive(args, None)
        return commands.one_shot(args, prompt)

    def find_transcript(self, conversation: Conversation, prompt: str, since: float) -> str | None:
        return _installed(conversation).find_transcript(conversation, prompt, since)

    def grant(self, permissions: Permissions, conversation: Conversation) -> Grant:
        if permissions.level == "all":
            return Grant(["--auto"])
        return _installed(conversation).grant(permissions, conversation)

    def interrupt(
        self, family: Sequence[int], env: Mapping[str, str], transcript: str | None
    ) -> Sequence[int]:
        if transcript and _of_transcript(transcript) is _FIRST:
            return ()
        from muxcore_opencode.v2 import servers  # slow to import

        return servers.interrupt(family, env, Session.parse(transcript) if transcript else None)

    def warning(self, argv: Sequence[str]) -> str | None:
        is_shared = option(argv, commands.STANDALONE) is None and versions.names_second(argv)
        if not is_shared:
            return None
        return (
            "this OpenCode runs its turns in a server that it shares with others, so aborting it"
            f" may leave work running there. Start it with {commands.STANDALONE}"
        )


def _of_transcript(transcript: str) -> Version1 | Version2:
    return _SECOND if transcript.rpartition("#")[2].startswith(TAG) else _FIRST


def _of_process(process: AgentProcess) -> Version1 | Version2:
    return _SECOND if versions.runs_second(process) else _FIRST


def _installed(conversation: Conversation) -> Version1 | Version2:
    return _SECOND if versions.is_second(versions.installed(conversation.env)) else _FIRST
