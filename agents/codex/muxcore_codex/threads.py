"""Finds rollouts, and looks at their ends.

A conversation is a thread. Whoever runs it holds a lock file named after it, and from the first
prompt on its rollout too. With `--no-daemon` that is the process itself. Otherwise it is the shared
daemon, and no record says which thread is whose.
"""

import contextlib
import mmap
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from muxcore.agent_protocol import AgentProcess
from muxcore.agent_toolkit import changed_since, first_line, open_files, option, time_of

_ID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_LOCK = re.compile(rf".*/thread-writer-locks/{_ID}\.lock")
# Once an earlier message has been edited, the thread goes on in a file with a second id.
_ROLLOUT = re.compile(rf"(?:.*/)?rollout-[^/]*?({_ID})(?:_{_ID})?\.jsonl")
_OPENED = "tui-thread-reference-capabilities"  # has a file for each thread that has been shown
_LONGEST_SEARCH = 8 << 20  # bytes from a rollout's end
_STARTED, _ENDED = b'"type":"task_started"', (b'"type":"task_complete"', b'"type":"turn_aborted"')


def id_of(rollout: str) -> str | None:
    found = _ROLLOUT.fullmatch(rollout)
    return found[1] if found else None


def held_by(process: AgentProcess) -> list[str]:
    """The files that the process has open, if it runs a thread itself."""
    for pid, files in open_files(process):
        if any(map(_LOCK.fullmatch, files)):
            return [] if _is_daemon(pid) else [*files]
    return []


def _is_daemon(pid: int) -> bool:
    import psutil  # slow to import, and every plugin is loaded to tell which agent a command is

    with contextlib.suppress(psutil.Error):
        return "--managed-daemon" in psutil.Process(pid).cmdline()
    return True


def rollout_of(process: AgentProcess) -> str | None:
    """`/new` and `/resume` leave the last rollout open, and background commands may write there."""
    held = held_by(process)
    own = [path for path in held if id_of(path) and _cwd(path)]
    if len(own) > 1:
        with contextlib.suppress(OSError):
            return max(own, key=lambda path: _taken_up_at(path, held))
    return next(iter(own), None) or _resumed_in_daemon(process)


def _taken_up_at(rollout: str, held: Sequence[str]) -> float:
    """When it was opened or last prompted. `/resume` writes nothing to it, but makes its lock."""
    locks = [path for path in held if path.endswith(f"/{id_of(rollout)}.lock")]
    prompted_at = _last(rollout, _STARTED)[1] or os.path.getmtime(rollout)
    return max([prompted_at, *map(os.path.getmtime, locks)])


def _resumed_in_daemon(process: AgentProcess) -> str | None:
    """The daemon holds the rollout, so only the command line names it."""
    thread = option(process.argv, "resume") or ""
    if "--no-daemon" in process.argv or not re.fullmatch(_ID, thread):
        return None
    found = _sessions(process.cwd, process.env).glob(f"*/*/*/rollout-*-{thread}*.jsonl")
    return max(map(str, found), default=None)


def has_blank_successor(process: AgentProcess) -> bool:
    """Has a thread that has no rollout yet been opened since its own was last used?"""
    own = process.transcript or ""
    locks = [Path(path) for path in held_by(process) if _LOCK.fullmatch(path)]
    marks = locks or _home_of(own).glob(f"{_OPENED}/*")
    later = changed_since(marks, max(process.started_at, _last(own, _STARTED)[1] or 0) + 1)
    return any(not beside(own, Path(path).stem) and Path(path).stem != id_of(own) for path in later)


def opened_at(rollout: str) -> float:
    """When it was last written, or shown by a Codex that had not shown it before."""
    paths = (Path(rollout), _home_of(rollout) / _OPENED / str(id_of(rollout)))
    return max(map(os.path.getmtime, changed_since(paths, 0)), default=0)


def candidates(process: AgentProcess, since: float) -> Iterable[str]:
    if process.family and ({"--no-daemon", "exec"} & {*process.argv} or held_by(process)):
        return ()
    return changed_in(process.cwd, process.argv, process.env, since)


def changed_in(cwd: str, argv: Sequence[str], env: Mapping[str, str], since: float) -> list[str]:
    """The rollouts of the directory in which this command works."""
    directory = os.path.realpath(os.path.join(cwd, option(argv, "-C", "--cd") or ""))
    rollouts = _sessions(cwd, env).glob("*/*/*/rollout-*.jsonl")
    return [path for path in changed_since(rollouts, since) if _cwd(path) == directory]


def beside(rollout: str, thread: str) -> str | None:
    """The rollout of another thread, whose id begins with its time in milliseconds."""
    created = int(thread.replace("-", "")[:12], 16) / 1000 if re.fullmatch(_ID, thread) else 0
    return next(_begun_around(rollout, min(created, 1e11), thread), None)


def children_of(rollout: str, time: float) -> Iterator[str]:
    """The rollouts of the subagents that it began at about that time."""
    for path in _begun_around(rollout, time):
        match first_line(path):
            case {"payload": {"parent_thread_id": str(parent)}} if parent == id_of(rollout):
                yield path


def idle_since(rollout: str) -> float | None:
    word, time = _last(rollout, _STARTED, *_ENDED)
    return time if word in _ENDED else None


def never_asks(rollout: str) -> bool:
    """Is the approval policy now `never`? False if it was last recorded too far back."""
    never = b'"approval_policy":"never"'
    return _last(rollout, b'"approval_policy":', never)[0] == never


def has_goal(rollout: str) -> bool:
    """Was it pursuing a goal, in its last turn or since?"""
    active, of_goal = b'"status":"active"', b'"turn_trigger":"goal"'
    return _last(rollout, b'"turn_trigger":', of_goal, active)[0] in (active, of_goal)


def _sessions(cwd: str, env: Mapping[str, str]) -> Path:
    home = env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home(), ".codex")
    return Path(cwd, home, "sessions").resolve()


def _home_of(rollout: str) -> Path:
    return Path(os.path.normpath(f"{rollout}/../../../../.."))


def _last(rollout: str, *words: bytes) -> tuple[bytes | None, float | None]:
    """Which of the words comes last, and the time of its line."""
    with (
        contextlib.suppress(OSError, ValueError),
        open(rollout, "rb") as file,
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
    ):
        place, last = max(0, len(data) - _LONGEST_SEARCH), None
        for word in words:
            if (found := data.rfind(word, place)) >= 0:
                place, last = found, word
        start = data.rfind(b"\n", max(0, place - _LONGEST_SEARCH), place) + 1
        stamp = re.match(rb'{"timestamp":"([\w:.+-]+)', data[start : start + 60])
        return last, time_of(stamp[1].decode()) if last and stamp else None
    return None, None


def _begun_around(rollout: str, time: float, thread: str = "*") -> Iterator[str]:
    """Rollouts are filed by their day, in the time zone of Codex."""
    sessions = Path(os.path.normpath(f"{rollout}/../../../.."))
    for moment in (time, time - 86_400, time + 86_400):
        day = datetime.fromtimestamp(moment, UTC).strftime("%Y/%m/%d")
        yield from map(str, (sessions / day).glob(f"rollout-*-{thread}.jsonl"))


def _cwd(rollout: str) -> str | None:
    """None for a side chat, and for a subagent, whose source is an object."""
    match first_line(rollout):
        case {"payload": {"thread_source": "tui_side_chat"}}:
            return None
        case {"payload": {"cwd": str(cwd), "source": str()}}:
            return os.path.realpath(cwd)
    return None
