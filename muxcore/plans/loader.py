"""Reads a plan's file into jobs, and refuses a bad one by naming the place."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from muxcore.errors import BadPlan
from muxcore.model.plans import Argv, JobDefinition, Plan, Ready, Step
from muxcore.model.records import LARGEST_MESSAGE
from muxcore.model.schemas import quoted, read_table, refuse
from muxcore.model.usage import Budget
from muxcore.plans import relations, schema
from muxcore.plans.code import code_in, scripts_in

LARGEST_FILE = 8 * 1024 * 1024
MOST_TABLES = 300_000  # tables and lists together
MOST_VALUES = 1_000_000
MOST_KEY_PARTS = 8
LONGEST_WORD = 1000  # outside quotes
MOST_JOBS = 2_000
MOST_STEPS = 20_000
LARGEST_PLAN = 32 * 1024 * 1024  # once `each` and `[defaults]` are written out

# The closing quotes are optional, so that a string which never ends is scanned only once.
_STRING_OR_COMMENT = re.compile(
    r'''"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]++|\\.)*+"?'''
    r"""|'''(?:[^']++|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*+""",
    re.DOTALL,
)

MARK = "{item}"
_COMMANDS = ("command", "verify", "continue_with", "setup")
_PATHS = ("cwd", "transcript")

Table = dict[str, Any]

# The rules of git-check-ref-format, and those that git adds for a branch.
_BAD_BRANCH = re.compile(
    r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-/]|[./]$|^(@|HEAD)$|^.{201}"
)


def load_plan(given: str | os.PathLike[str], *, portable: bool = False) -> Plan:
    """`portable`: for another machine, so each `cwd` keeps its `~` and its links."""
    if "\0" in os.fsdecode(given):
        raise BadPlan("the plan's path holds a NUL character. Check the path.")
    path = os.path.realpath(os.fsdecode(given))
    top = read_table(_parse(path), schema.TOP, path)
    defaults = _inherited(top) | top.get("defaults", {})
    builder, jobs = _Builder(path, defaults, portable), dict[str, JobDefinition]()
    for number, table in enumerate(_at_least_one(top, "job", "[[job]]", path), 1):
        for job in builder.jobs_of(table, number):
            if job.name in jobs:
                refuse(path, f"two jobs have the name {job.name!r}. Rename one")
            jobs[job.name] = job
    jobs = relations.resolve(path, jobs)
    settings = {key: top.get(key) for key in ("notify", "place", "session")}
    settings["budget"] = _budget(top)
    return Plan(path, top.get("parallel", 1), top.get("backend"), jobs, **settings)


def is_branch(name: str) -> bool:
    return bool(name) and not _BAD_BRANCH.search(name)


def check_job(job: JobDefinition, place: str) -> None:
    _check_name(job.name, place)
    if ":" in job.name:
        refuse(place, "`name` holds a colon, which separates run from job in RUN:JOB. Remove it")
    for key in ("base", "setup"):
        if getattr(job, key) is not None and job.worktree is None:
            refuse(place, f"`{key}` is for a worktree. Name its branch with `worktree`")
    if job.worktree is not None and not is_branch(job.worktree):
        refuse(place, f"`worktree`: git allows no branch called {quoted(job.worktree)}. Change it")
    if fault := _fault_in_merge(job):
        refuse(place, fault)
    names: set[str] = set()
    for step in job.steps:
        here = f"{place}, step {quoted(step.name)}"
        _check_name(step.name, here)
        if step.name in names:
            refuse(place, f"two steps have the name {step.name!r}. Rename one")
        names.add(step.name)
        if fault := _fault_in(step, is_last=step is job.steps[-1]):
            refuse(here, fault)


def _parse(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise BadPlan(f"{path} is over {LARGEST_FILE >> 20} MiB. Split it into several plans.")
        text = data.decode("utf-8-sig")
        if excess := _excess(_STRING_OR_COMMENT.sub("", text)):
            raise BadPlan(f"{path} cannot be a plan: it has {excess}. Check the file.")
        return tomllib.loads(text)
    except OSError as error:
        raise BadPlan(f"cannot read the plan {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise BadPlan(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        fault = re.sub(r"(?s)^(.{200}).+(.{60})$", r"\1...\2", str(error))  # it may quote a key
        raise BadPlan(f"{path} is not valid TOML: {fault}. Correct it there.") from None


def _excess(structure: str) -> str | None:
    """What there is too much of, outside strings and comments."""
    if sum(map(structure.count, "[{.")) > MOST_TABLES:
        return f"over {MOST_TABLES:,} tables and lists"
    if sum(map(structure.count, "=,")) > MOST_VALUES:
        return f"over {MOST_VALUES:,} values"
    if re.search(rf"(?:\.[^.=,\n]*+){{{MOST_KEY_PARTS}}}", structure):
        return f"a dotted key of over {MOST_KEY_PARTS} parts"
    if re.search(rf"\b\w{{{LONGEST_WORD + 1}}}", structure):
        return f"a key or number of over {LONGEST_WORD:,} characters"
    return None


class _Builder:
    """Writes out `each` and `[defaults]`, and keeps the plan within its limits meanwhile."""

    def __init__(self, path: str, defaults: Table, portable: bool) -> None:
        self._path, self._defaults, self._portable = path, defaults, portable
        self._jobs = self._steps = self._size = 0

    def jobs_of(self, given: Table, number: int) -> Iterator[JobDefinition]:
        place = f"{self._path}: job {_label(given, number)}"
        table = _named(read_table(given, schema.JOB, place), place)
        each, tables = table.pop("each", None), _at_least_one(table, "step", "[[job.step]]", place)
        self._count(jobs=len(each or [None]), steps=len(each or [None]) * len(tables))
        steps = []
        for position, step in enumerate(tables, 1):
            here = f"{place}, step {_label(step, position)}"
            keys = _inherited(table) | read_table(step, schema.STEP, here)
            steps.append(_named(self._with_defaults(keys), here))
            self._count(size=_size(steps[-1], ""))
            if each:
                _check_not_in_code(steps[-1], here)
        table["step"] = tuple(steps)
        if not each:
            yield self._job(table, None, place)
            return
        _check_items_differ(table, each, place)
        _check_not_in_code(table, place)
        for item in each:
            self._count(size=_size(table, item))
            for step in (table, *steps):
                _check_adds_no_code(step, item, place)
            filled = _fill(table, item)
            yield self._job(filled, item, f"{self._path}: job {quoted(filled['name'])}")

    def _job(self, table: Table, item: str | None, place: str) -> JobDefinition:
        job = JobDefinition(
            table["name"],
            self._directory(table.get("cwd", "."), place),
            table.get("env", {}),
            table.get("needs", ()),
            tuple(map(_step, table["step"])),
            item,
            table.get("worktree"),
            table.get("queue"),
            budget=_budget(table),
            after=table.get("after", ()),
            base=table.get("base"),
            setup=table.get("setup"),
            merge=table.get("merge"),
            squash=table.get("squash", False),
            changes=table.get("changes", True),
        )
        check_job(job, place)
        return job

    def _directory(self, cwd: str, place: str) -> str:
        if len(cwd) > 4096:
            refuse(place, "`cwd` is longer than any path can be. Correct it")
        if self._portable and cwd.startswith("~"):
            return cwd
        whole = os.path.join(os.path.dirname(self._path), os.path.expanduser(cwd))
        return os.path.normpath(whole) if self._portable else os.path.realpath(whole)

    def _with_defaults(self, step: Table) -> Table:
        """A step ignores defaults that do not apply to it, as a service ignores `verify`."""
        merged, unfit = self._defaults | step, []
        if "command" in step and "prompt" not in step:
            unfit += ["agent", "prompt"]
        if "command" in merged:
            unfit += ["args", "permissions", "allow"]
        if "command" in merged and "continue_with" not in merged:
            unfit += [key for key in ("on_fail", "on_interrupt") if merged.get(key) == "continue"]
        if "ready" in merged:
            unfit += ["verify", "on_fail"]
        return {key: value for key, value in merged.items() if key in step or key not in unfit}

    def _count(self, jobs: int = 0, steps: int = 0, size: int = 0) -> None:
        self._jobs += jobs
        self._steps += steps
        self._size += size
        for count, most, what in (
            (self._jobs, MOST_JOBS, f"{MOST_JOBS:,} jobs"),
            (self._steps, MOST_STEPS, f"{MOST_STEPS:,} steps"),
            (self._size, LARGEST_PLAN, f"{LARGEST_PLAN >> 20} MiB of text in its jobs"),
        ):
            if count > most:
                refuse(self._path, f"it has over {what}. Split it into several plans")


def _inherited(table: Table) -> Table:
    """The keys of a plan or a job that hold for each of its steps."""
    return {key: table[key] for key in ("max_wait",) if key in table}


def _budget(table: Table) -> Budget | None:
    return Budget(**table["budget"]) if "budget" in table else None


def _step(table: Table) -> Step:
    implied: Table = {} if "command" in table else {"command": (), "on_interrupt": "continue"}
    ready: Table = {"ready": Ready(**table["ready"])} if "ready" in table else {}
    return Step(**implied | table | ready)


def _fault_in_merge(job: JobDefinition) -> str | None:
    if job.merge is None:
        return "`squash` says how to merge. Add `merge`, or remove it" if job.squash else None
    faults = {
        "`merge` needs a branch to merge from. Name one with `worktree`": job.worktree is None,
        f"`merge`: git allows no branch called {quoted(job.merge)}. Change it": (
            _BAD_BRANCH.search(job.merge)
        ),
        "`merge` names the job's own branch. Name the branch that its work is to go into": (
            job.merge == job.worktree
        ),
        "`merge` would never happen, as a service never ends. Remove it": job.is_service,
    }
    return next((fault for fault, applies in faults.items() if applies), None)


def _fault_in(step: Step, *, is_last: bool) -> str | None:
    unaided = not step.has_agent
    faults = {
        "`prompt` and `args` are for an agent. Name one with `agent`": (
            unaided and (step.prompt or step.args)
        ),
        "`command` is missing. Add it": unaided and not step.command,
        "`command` must name a program": step.command and not step.command[0],
        "`args` adds to the command that `agent` builds. Put them in `command`, or remove that": (
            step.command and step.args
        ),
        "`permissions` and `allow` are for the command that `agent` builds. Remove `command`": (
            step.command and (step.permissions or step.allow)
        ),
        "`prompt` is typed at a `command`, which needs `interactive = true`. Add it": (
            step.command and step.prompt and not step.interactive
        ),
        "`prompt` is missing. Add it": (not (step.command or step.prompt or step.interactive)),
        f"`prompt` is over {LARGEST_MESSAGE:,} bytes. Put it in a file, and name that": (
            len(os.fsencode(step.prompt or "")) > LARGEST_MESSAGE
        ),
        '`on_interrupt` is "continue", which needs `continue_with` or an `agent`. Add it': (
            step.on_interrupt == "continue" and not step.continues
        ),
        '`on_fail` is "continue", which needs `continue_with` or an `agent`. Add it': (
            step.on_fail == "continue" and not step.continues
        ),
        "`ready` makes it a service, which never ends. Move the later steps to another job": (
            step.ready and not is_last
        ),
        "`verify` would never run, as a service never ends. Make it the `command` of `ready`": (
            step.ready and step.verify
        ),
    }
    return next((fault for fault, applies in faults.items() if applies), None)


def _check_not_in_code(step: Mapping[str, Any], place: str) -> None:
    for key, argv in _commands(step).items():
        if not any(MARK in word for word in argv):
            continue
        if any(MARK in script for script in scripts_in(argv)):
            refuse(
                place,
                f"`{key}` has {MARK} in a string that a shell reads, where an item could run as "
                'code. Write "$MUXCORE_ITEM" there, or give the command as a list of arguments',
            )
        if any(MARK in code for code in code_in(argv)):
            refuse(
                place,
                f"`{key}` has {MARK} in an interpreter's program, where an item could run as code. "
                f"Have the program read the variable MUXCORE_ITEM, or pass {MARK} as an argument",
            )


def _check_adds_no_code(step: Mapping[str, Any], item: str, place: str) -> None:
    """An item such as `-eCODE` is an option to an interpreter that is still reading options."""
    for key, argv in _commands(step).items() if item.startswith("-") else ():
        if not {*code_in(_fill(argv, item))} <= {*code_in(argv)}:
            refuse(
                place,
                f"`{key}` would take the item {quoted(item)} for an option, and run it as code. "
                f"Put -- before {MARK}",
            )


def _commands(step: Mapping[str, Any]) -> dict[str, Argv]:
    ready = step.get("ready", {}).get("command", ())
    return {key: step.get(key, ()) for key in _COMMANDS} | {"ready": ready}


def _fill(value: Any, item: str, key: str = "") -> Any:
    if isinstance(value, dict):
        return {k: _fill(v, item, key if key == "env" else k) for k, v in value.items()}
    if isinstance(value, tuple):
        return tuple(_fill(word, item) for word in value)
    if not isinstance(value, str):
        return value
    filled = value.replace(MARK, re.escape(item) if key == "output" else item)
    names_a_home = key in _PATHS and filled.startswith("~") and not value.startswith("~")
    return f"./{filled}" if names_a_home else filled


def _size(value: Any, item: str) -> int:
    """About how many bytes the value will take, once the item is filled in."""
    if isinstance(value, dict):
        return sum(len(key) + _size(each, item) for key, each in value.items())
    if isinstance(value, tuple):
        return sum(_size(word, item) for word in value)
    return 8 + (len(value) + value.count(MARK) * len(item) if isinstance(value, str) else 0)


def _check_items_differ(table: Table, each: Sequence[str], place: str) -> None:
    seen: set[str] = set()
    for item in each:
        if item in seen:
            refuse(place, f"`each` has {quoted(item)} twice. Remove one")
        seen.add(item)
    for key in ("name", "worktree"):
        if len(each) > 1 and MARK not in table.get(key, MARK):
            refuse(place, f"`{key}` is the same for every item of `each`. Put {MARK} in it")


def _check_name(name: str, place: str) -> None:
    read_table({"name": name}, schema.JOB, place)


def _named(table: Table, place: str) -> Table:
    return table if "name" in table else refuse(place, "`name` is missing. Add it")


def _at_least_one(table: Table, key: str, header: str, place: str) -> list[Table]:
    found: list[Table] = table.get(key, [])
    return found or refuse(place, f"it needs at least one `{key}`, written as {header}")


def _label(table: Table, number: int) -> str:
    name = table.get("name")
    return quoted(name) if name and isinstance(name, str) else f"number {number}"
