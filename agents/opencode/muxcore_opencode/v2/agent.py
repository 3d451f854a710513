"""Version 2 lets its caller name a session. By default, its turns run in a shared service."""

from collections.abc import Iterable, Mapping, Sequence

from muxcore.agent_protocol import AgentProcess, Conversation
from muxcore.agent_toolkit import option
from muxcore.errors import BadInput
from muxcore_opencode import commands, database
from muxcore_opencode.v2 import permissions, transcript
from muxcore_opencode.v2.database import Session


class Version2:
    subcommands = frozenset({
        "acp", "api", "auth", "debug", "mcp", "models", "pair", "plugin", "reload", "serve",
        "service", "session", "stats", "uninstall", "update", "upgrade",
    })  # fmt: skip
    read = staticmethod(transcript.read)
    grant = staticmethod(permissions.grant)

    def transcript(self, process: AgentProcess) -> str | None:
        """Its OSC 7501 names sessions too, but also a neighbour's, even under `--standalone`."""
        named = _named(commands.argv_of(process))
        return None if process.transcript else _stored(process.env, named)

    def candidates(self, process: AgentProcess, since: float) -> Iterable[str]:
        directory = commands.directory(process.cwd, commands.argv_of(process))
        found = database.sessions(process.env, "session_v2", directory, since)
        return [str(Session(path, name)) for path, name, _ in found]

    def start(self, conversation: Conversation, prompt: str | None) -> Sequence[str]:
        args = _with_server(conversation.args)
        if option(["opencode", *args], "-s", "--session", "-c", "--continue") is None:
            args += ["--session", _new_id(conversation)]
        build = commands.interactive if conversation.interactive else commands.one_shot
        return build(args, prompt)

    def resuming_args(self, conversation: Conversation, session: str) -> Sequence[str]:
        if not _stored(conversation.env, session):  # it would begin a blank one with that id
            raise BadInput(f"OpenCode's database has no conversation {session}.")
        return commands.in_session(_with_server(conversation.args), session)

    def find_transcript(self, conversation: Conversation, prompt: str, since: float) -> str | None:
        named = _named(["opencode", *conversation.args])
        return _stored(conversation.env, named or _new_id(conversation))


def _named(argv: Sequence[str]) -> str | None:
    return option(argv, "-s", "--session") if option(argv, "--fork") is None else None


def _stored(env: Mapping[str, str], name: str | None) -> str | None:
    sessions = (Session(path, name) for path in database.locations(env) if name)
    return next((str(session) for session in sessions if session.exists()), None)


def _new_id(conversation: Conversation) -> str:
    """As long as OpenCode's own. It would report a longer one only as a hash."""
    return f"ses_{conversation.id.replace('-', '')[:26]}"


def _with_server(args: Sequence[str]) -> list[str]:
    """A server of its own ends with it, and takes its permissions."""
    has_one = option(["opencode", *args], commands.STANDALONE, "--server") is not None
    return [*args] if has_one else [commands.STANDALONE, *args]
