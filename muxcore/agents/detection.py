"""Finds the agent among a launch's processes, looking through `env`, `npx`, `node` and scripts."""

import contextlib
import os
import re
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from muxcore.agent_protocol import Agent, AgentProcess
from muxcore.context import Context
from muxcore.errors import BackendError, BadPlugin
from muxcore.launches.family import process_tree
from muxcore.launches.folder import LaunchFolder
from muxcore.model.records import NO_AGENT, LaunchRecord
from muxcore.plugins import Plugins, agents
from muxcore.system.facts import Process
from muxcore.system.processes import ProcessId, kernel

_SHELL = re.compile(r"(ba|da|k|z)?sh")
_LAUNCHER = re.compile(rf"env|npx|bunx?|pnpx|node(js)?|python[\d.]*|{_SHELL.pattern}")
_PACKAGE_RUNNERS = [["npm", "exec"], ["pnpm", "dlx"], ["yarn", "dlx"], ["bun", "x"]]
_TAKES_VALUE = {"-u", "--unset", "-C", "--chdir", "-p", "--package", "-r", "--require", "--import"}
_MOST_PROCESSES = 50  # a build may have thousands, but an agent is near the top


class FoundAgent(NamedTuple):
    name: str
    agent: Agent
    process: AgentProcess
    suspended: bool


def find(context: Context, launch: LaunchRecord) -> FoundAgent | None:
    """None if the launch is running no known agent now.

    Raises `BadPlugin` if it seems to be running one whose plugin cannot be used.
    """
    command = ProcessId.parse(launch.process).find() if launch.process else None
    if not command or launch.agent == NO_AGENT:
        return None
    folder = LaunchFolder(context.journal.root, launch.id)
    # An agent that the user named stays the launch's agent. An agent that muxcore only noticed
    # can end, and another can start.
    named = launch.agent if launch.agent and not (folder / "agent-noticed").exists() else None
    plugins = context.plugins
    given = given_argv(launch)
    tree = process_tree(command, _MOST_PROCESSES)
    candidates = [(process, _argv(process)) for process in tree if _is_in_front(process)]
    # A wrapper script may have the agent's name, but the environment is that of the real program.
    candidates.sort(key=lambda pair: bool(_SHELL.fullmatch(os.path.basename(pair[1][0]))))
    commands = [*candidates, (command, given)]
    programs = [inner[0] for _, words in commands for inner in _unwrapped(words)]
    known = {named: agents.load(plugins, named)} if named else agents.load_all(plugins, programs)
    for process, words in commands:
        if match := recognised(known, words):
            name, argv = match
            if len(argv) == 1:  # it may have overwritten arguments that would rule it out
                plugin = {name: known[name]}
                argv = next((g for g in _unwrapped(given) if recognised(plugin, g[:1])), argv)
                if not recognised(plugin, argv):
                    continue
            if not launch.agent:
                with contextlib.suppress(OSError):
                    (folder / "agent-noticed").touch()
            return _found(name, known[name], process, argv, launch, tree)
    if named:
        return _found(named, known[named], command, given, launch, tree)
    _check_plugins(plugins, known, [words for _, words in candidates] or [given])
    return None


def _check_plugins(
    plugins: Plugins, known: Mapping[str, Agent], commands: Sequence[Sequence[str]]
) -> None:
    """Raise `BadPlugin` if a command is named like an agent whose plugin is broken."""
    for name in agents.names(plugins):
        programs = [] if name in known else agents.programs_of(name)
        named = rf"(^|/)({'|'.join(map(re.escape, [name, *programs]))})($|[-.@/])"
        for argv in (inner for command in commands for inner in _unwrapped(command)):
            if re.search(named, argv[0]):
                try:
                    (known.get(name) or agents.load(plugins, name)).recognises(argv)
                except BackendError as error:
                    raise BadPlugin(str(error)) from error


def recognised(known: Mapping[str, Agent], argv: Sequence[str]) -> tuple[str, Sequence[str]] | None:
    """The name of the agent that the command runs, and its argv without `env`, `npx` etc."""
    for inner in reversed(list(_unwrapped(argv))):  # a manifest may name `node` or `python`
        for name, agent in known.items():
            with contextlib.suppress(BackendError):  # one faulty plugin must not hide the others
                if agent.recognises(inner):
                    return name, inner
    return None


def _unwrapped(argv: Sequence[str]) -> Iterator[Sequence[str]]:
    words = list(argv)
    while words:
        yield words
        program = os.path.basename(words[0])
        if [program, *words[1:2]] in _PACKAGE_RUNNERS:
            words = words[2:]
        elif _LAUNCHER.fullmatch(program):
            words = words[1:]
        else:
            return
        while words and re.match(r"-|\w+=", words[0]):
            if words[0] in ("-c", "-e", "-m", "-lc", "-ic"):  # code follows, and not a program
                return
            words = words[2 if words[0] in _TAKES_VALUE else 1 :]


def _is_in_front(process: Process) -> bool:
    """Does the process get what is typed? An agent that a program runs as a tool does not."""
    in_front = kernel.foreground_group(process.pid) == process.group
    return in_front and kernel.input_is_terminal(process.pid)


def given_argv(launch: LaunchRecord) -> list[str]:
    """A long command is stored without its end, which may leave a quotation open."""
    for closing in ("", "'", '"'):
        with contextlib.suppress(ValueError):
            return shlex.split(launch.command + closing)
    return []


def _argv(process: Process) -> list[str]:
    return [word for word in kernel.arguments(process.pid) if word] or [process.name]


def _found(
    name: str,
    agent: Agent,
    process: Process,
    argv: Sequence[str],
    launch: LaunchRecord,
    tree: Sequence[Process],
) -> FoundAgent:
    family = tree if process is tree[0] else ()
    return FoundAgent(name, agent, described(process, argv, launch, family), process.state == "T")


def described(
    process: Process, argv: Sequence[str], launch: LaunchRecord, tree: Sequence[Process] = ()
) -> AgentProcess:
    """`tree` is the process with its descendants, if the caller has them."""
    cwd, env = kernel.directory(process.pid) or launch.cwd, kernel.environment(process.pid)
    started_at = time.time() - (kernel.now() - process.born)
    family = [member.pid for member in tree or process_tree(process, _MOST_PROCESSES)]
    return AgentProcess(process.pid, argv, cwd, env, started_at, family, launch.id)
