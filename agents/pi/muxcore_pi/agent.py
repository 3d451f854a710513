"""The agent protocol, for pi."""

import os
import time
from collections.abc import Iterable, Sequence

from muxcore import BadInput
from muxcore.agent_protocol import (
    AgentProcess,
    Conversation,
    Grant,
    Keystrokes,
    Observation,
    Permissions,
)
from muxcore.agent_toolkit import (
    INVISIBLE,
    changed_since,
    is_program,
    is_slash_command,
    option,
    shows,
    unrecognised,
    without_options,
)
from muxcore.screen import Screen
from muxcore_pi import PACKAGES, dialogs, errors, screens, transcript
from muxcore_pi.files import Files
from muxcore_pi.resuming import RESUMING

_SUBCOMMANDS = {"auth", "config", "install", "list", "mcp", "remove", "uninstall", "update"}
_NO_SESSION = ("-h", "--help", "-v", "--version", "--export", "--list-models")
_NAMES_SESSION = ("--session", "--session-id", "--fork")
_PICKS_SESSION = ("--no-session", "-c", "--continue", "-r", "--resume")  # these take no value
# pi keeps the tools of MCP servers, unless the list has a name such as the last.
_READING_TOOLS = "read,grep,find,ls,mcp__none"
_ERASE = "\x15\x7f"  # a line, and the break before it
_TITLE_DELAY = 20.0  # after which a title that is not pi's is taken to be an extension's


class Pi:
    resuming = RESUMING
    read = staticmethod(transcript.read)
    conversation_id = staticmethod(transcript.conversation_id)
    last_words = staticmethod(errors.last_words)

    def recognises(self, argv: Sequence[str]) -> bool:
        scripts = tuple(f"/{package}/dist/bundle/cli.js" for package in PACKAGES)
        return (
            (is_program(argv, "pi", *PACKAGES) or (bool(argv) and argv[0].endswith(scripts)))
            and _SUBCOMMANDS.isdisjoint(argv[1:2])
            and option(argv, *_NO_SESSION) is None
            and option(argv, "--mode") != "rpc"  # it reads JSON, as any program might
        )

    def observe(self, process: AgentProcess, screen: Screen) -> Observation:
        if _is_one_shot(process.argv):
            return Observation("working")
        seen, has_title = screens.read(screen, process.turn), screen.title.startswith("π")
        if seen.activity == "unknown":
            return seen if has_title else unrecognised(process)
        # The box appears before it accepts an Enter. The title follows.
        is_young = time.time() < process.started_at + _TITLE_DELAY
        if seen.activity == "idle" and is_young and not has_title:
            return Observation("starting")
        if seen.activity == "idle" and process.turn is None:
            seen = seen._replace(locked_out=errors.no_log_in("\n".join(screen.rows)))
        # pi opens no dialog of its own in a turn, but any extension can.
        is_safe = seen.activity == "idle" or not _files(process).may_have_extensions()
        return dialogs.read(seen._replace(takes_prompt=seen.box != "hidden" and is_safe), screen)

    def keystrokes(self, text: str, *, literal: bool) -> Keystrokes:
        is_command = is_slash_command(text.strip()) or text.lstrip().startswith("!")
        if is_command and literal:
            text, is_command = INVISIBLE + text, False
        if text.endswith("\\"):
            text += " "  # or Enter would start a new line
        return Keystrokes(text, is_command=is_command, erase=_ERASE)

    def took_prompt(self, process: AgentProcess, screen: Screen, text: str) -> bool:
        seen = screens.read(screen, process.turn)
        if seen.activity not in ("working", "blocked") or seen.box == "filled":
            return False
        return shows(screen, text) or screens.has_queued(screen, text)

    def transcript(self, process: AgentProcess) -> str | None:
        named = _files(process).named_session()
        return named if named and os.path.exists(named) else None  # pi may never write it

    def candidates(self, process: AgentProcess, since: float) -> Iterable[str]:
        """On screen, `/new`, `/fork` and `/resume` leave the session that the command names."""
        files = _files(process)
        if option(process.argv, "--no-session") is not None:
            return ()
        named = files.named_session()
        found = list(changed_since([named] if named else [], since))
        if not (named and _is_one_shot(process.argv)):
            others = changed_since(files.sessions(), since)
            found += [path for path in others if transcript.began_in(path, process.cwd)]
        return found

    def began_anew(self, process: AgentProcess) -> bool:
        rows = process.screen.rows if process.screen else ()
        return any(row.strip() == "✓ New session started" for row in rows)

    def start(self, conversation: Conversation, prompt: str | None) -> Sequence[str]:
        args = conversation.args
        if option(["pi", *args], *_NAMES_SESSION, *_PICKS_SESSION) is None:
            args = ["--session", _session(conversation), *args]
        return _command(conversation, args, prompt)

    def resume(self, conversation: Conversation, prompt: str) -> Sequence[str]:
        """The user's own flags chose the first session. Again, they could choose another."""
        args = without_options(conversation.args, *_NAMES_SESSION)
        args = [word for word in args if word not in _PICKS_SESSION]
        session = conversation.transcript or _session(conversation)
        return _command(conversation, ["--session", session, *args], prompt)

    def grant(self, permissions: Permissions, conversation: Conversation) -> Grant:
        """pi asks before nothing. It can only go without some of its tools."""
        if permissions.level == "edit":
            raise BadInput(
                'pi cannot enforce "edit", as its tools may write anywhere and run any command. '
                'Use "read" or "all".'
            )
        if permissions.level != "read":
            return Grant()
        if permissions.allow:
            raise BadInput(
                'pi cannot enforce `allow` with "read", as it runs every command or none. '
                'Remove `allow`, or use "all".'
            )
        if option(["pi", *conversation.args], "-t", "--tools") is not None:
            raise BadInput('pi cannot enforce "read" with your own --tools. Remove one of them.')
        return Grant(["--tools", _READING_TOOLS])

    def find_transcript(self, conversation: Conversation, prompt: str, since: float) -> str | None:
        path = _session(conversation)
        return path if os.path.exists(path) else None


def _is_one_shot(argv: Sequence[str]) -> bool:
    return option(argv, "-p", "--print") is not None or option(argv, "--mode") == "json"


def _files(process: AgentProcess) -> Files:
    return Files(process.argv, process.cwd, process.env)


def _session(conversation: Conversation) -> str:
    """A path, because pi 0.73 has no option that gives a session its id."""
    files = Files(["pi", *conversation.args], conversation.cwd, conversation.env)
    default = os.path.join(files.session_directory(), f"muxcore_{conversation.id}.jsonl")
    return files.named_session() or default


def _command(conversation: Conversation, args: Sequence[str], prompt: str | None) -> list[str]:
    """muxcore's flags go first, as pi erases its arguments and only their start is stored."""
    argv = ["pi", *([] if conversation.interactive else ["--print"]), *args]
    if prompt is not None:  # a space keeps it from being an option, a file or a command
        argv.append(f" {prompt}" if prompt.startswith(("-", "@", "/")) else prompt)
    return argv
