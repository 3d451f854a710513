"""Reads a plan file, and refuses a bad one by naming the place."""

import difflib
import graphlib
import json
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, get_args

from muxcore.errors import BadInput
from muxcore.launches.spec import LONGEST_NAME, is_good_name
from muxcore.model.durations import seconds
from muxcore.model.plans import Argv, JobDefinition, OnInterrupt, Plan, Step

LARGEST_FILE = 8 * 1024 * 1024
MOST_JOBS = 2_000
MOST_STEPS = 20_000
MOST_PARALLEL = 200

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)


def load_plan(given: str | os.PathLike[str]) -> Plan:
    if "\0" in os.fsdecode(given):
        raise BadInput("the plan's path holds a NUL character. Check the path.")
    path = os.path.realpath(os.fsdecode(given))
    top = _Table(_parse(path), path, ("parallel", "backend", "job"))
    tables = top.tables("job", "[[job]]")
    if len(tables) > MOST_JOBS:
        top.refuse(f"it has over {MOST_JOBS:,} jobs. Split it into several plans")
    jobs: dict[str, JobDefinition] = {}
    steps = 0
    for number, table in enumerate(tables, 1):
        job = _job(table, number, path)
        if job.name in jobs:
            top.refuse(f"two jobs have the name {job.name!r}. Rename one")
        if (steps := steps + len(job.steps)) > MOST_STEPS:
            top.refuse(f"it has over {MOST_STEPS:,} steps. Split it into several plans")
        jobs[job.name] = job
    _check_needs(top, jobs)
    return Plan(path, top.count("parallel", 1, MOST_PARALLEL), top.text("backend"), jobs)


def _parse(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise BadInput(f"{path} is over {LARGEST_FILE >> 20} MiB. Split it into several plans.")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise BadInput(f"cannot read the plan {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}. Correct it there.") from None


def _job(values: dict[str, Any], number: int, path: str) -> JobDefinition:
    place = f"{path}: job {_label(values, number)}"
    table = _Table(values, place, ("name", "cwd", "env", "needs", "step"))
    name = table.name()
    if ":" in name:
        table.refuse("`name` holds a colon, which separates run from job in RUN:JOB. Remove it")
    steps: dict[str, Step] = {}
    for position, step_values in enumerate(table.tables("step", "[[job.step]]"), 1):
        step = _step(step_values, f"{place}, step {_label(step_values, position)}")
        if step.name in steps:
            table.refuse(f"two steps have the name {step.name!r}. Rename one")
        steps[step.name] = step
    cwd = os.path.join(os.path.dirname(path), os.path.expanduser(table.text("cwd") or "."))
    return JobDefinition(
        name, os.path.realpath(cwd), table.env(), table.words("needs"), (*steps.values(),)
    )


def _step(values: dict[str, Any], place: str) -> Step:
    table = _Table(values, place, Step._fields)
    step = Step(
        name=table.name(),
        command=table.command("command") or table.refuse("`command` is missing. Add it"),
        verify=table.command("verify"),
        timeout=table.duration("timeout"),
        interactive=table.get("interactive", bool, "true or false") or False,
        retries=table.count("retries", 0, 1000),
        on_interrupt=table.choice("on_interrupt", get_args(OnInterrupt)),
        continue_with=table.command("continue_with", takes_message=True),
        transcript=table.text("transcript"),
        on_park=table.text("on_park"),
    )
    if step.on_interrupt == "continue" and not step.continue_with:
        table.refuse('`on_interrupt` is "continue", which needs `continue_with`. Add it')
    return step


def _taking_a_message(script: str) -> str | None:
    """The script, using its first argument. None if adding that would run it or lose it."""
    expanded = _QUOTED.sub(lambda found: found[0] if found[0][0] == '"' else "x", script)
    if re.search(r"\$\{?[1@*]", expanded):
        return script
    unquoted = _QUOTED.sub("x", script.rstrip())
    if re.search(r"(?<!\|)\|(?!\|)|(^|\s)#.*\Z|[;&|<>\\]\Z", unquoted):
        return None
    return f'{script.rstrip()} "$@"'


def _check_needs(top: "_Table", jobs: Mapping[str, JobDefinition]) -> None:
    for job in jobs.values():
        for need in job.needs:
            if need not in jobs:
                others = [name for name in jobs if name != job.name]
                advice = _suggest(need, others) or "Add that job, or remove the entry"
                top.refuse(f"job {job.name!r}: `needs` names the unknown job {need!r}. {advice}")
    try:
        graphlib.TopologicalSorter({job.name: job.needs for job in jobs.values()}).prepare()
    except graphlib.CycleError as error:
        circle = " -> ".join(map(repr, reversed(error.args[1])))
        top.refuse(f"`needs` is circular: {circle}. Remove one of those entries")


def _label(values: dict[str, Any], number: int) -> str:
    name = values.get("name")
    return repr(name[:LONGEST_NAME]) if name and isinstance(name, str) else f"number {number}"


def _suggest(wrong: str, known: Sequence[str]) -> str:
    close = difflib.get_close_matches(wrong[:LONGEST_NAME], known, 1)
    return f"Did you mean {close[0]!r}?" if close else ""


class _Table:
    """A TOML table whose getters check types, and whose errors say where it is."""

    def __init__(self, values: dict[str, Any], place: str, keys: Sequence[str]) -> None:
        self._values, self._place = values, place
        for key in values:
            if key not in keys:
                advice = _suggest(key, keys) or f"The keys here are: {', '.join(keys)}"
                self.refuse(f"unknown key {key!r}. {advice}")

    def refuse(self, fault: str) -> NoReturn:
        raise BadInput(f"{self._place}: {fault}{'' if fault.endswith(('?', '.')) else '.'}")

    def get(self, key: str, kind: type, wanted: str) -> Any:
        value = self._values.get(key)
        if value is not None and type(value) is not kind:
            self.refuse(f"`{key}` must be {wanted}")
        return value

    def text(self, key: str) -> str | None:
        value: str | None = self.get(key, str, "a string")
        if value is not None and (not value.strip() or "\0" in value):
            self.refuse(f"`{key}` must not be empty or hold a NUL character")
        return value

    def name(self) -> str:
        name = self.text("name") or self.refuse("`name` is missing. Add it")
        if not is_good_name(name):
            self.refuse(f"`name` must be 1 to {LONGEST_NAME} printable characters")
        return name

    def count(self, key: str, least: int, most: int) -> int:
        wanted = f"a whole number from {least} to {most}"
        value: int | None = self.get(key, int, wanted)
        if value is not None and not least <= value <= most:
            self.refuse(f"`{key}` must be {wanted}")
        return least if value is None else value

    def choice(self, key: str, choices: Sequence[Any]) -> Any:
        if (value := self._values.get(key, choices[0])) not in choices:
            self.refuse(f"`{key}` must be one of {', '.join(map(json.dumps, choices))}")
        return value

    def duration(self, key: str) -> float | None:
        if key not in self._values:
            return None
        try:
            duration = seconds(self._values[key], f"`{key}`")
        except BadInput as error:
            self.refuse(str(error))
        return duration or self.refuse(f"`{key}` must not be 0. Leave it out for no limit")

    def words(self, key: str, wanted: str = "a list of strings") -> tuple[str, ...]:
        words = tuple(self.get(key, list, wanted) or ())
        if not all(isinstance(word, str) and "\0" not in word for word in words):
            self.refuse(f"`{key}` must be {wanted}, with no NUL character")
        return words

    def command(self, key: str, takes_message: bool = False) -> Argv | None:
        if key not in self._values:
            return None
        if isinstance(self._values[key], str):
            script = self.text(key) or ""
            if not takes_message:
                return ("sh", "-c", script)
            if taking := _taking_a_message(script):
                return ("sh", "-c", taking, "sh")
            self.refuse(
                f"`{key}` has a pipe or a comment, or does not end in a command, so the message "
                'cannot be added at its end. Put "$1" where the message belongs'
            )
        argv = self.words(key, "a string or a list of strings")
        return argv if argv and argv[0] else self.refuse(f"`{key}` must name a program")

    def env(self) -> dict[str, str]:
        env: dict[str, str] = self.get("env", dict, "a table of strings") or {}
        for name, value in env.items():
            if not isinstance(value, str) or "\0" in value:
                self.refuse(f"`env`: {name!r} must be a string, with no NUL. Put it in quotes")
            if not name or "=" in name or "\0" in name:
                self.refuse(f"`env`: {name!r} cannot be the name of a variable. Rename it")
        return env

    def tables(self, key: str, header: str) -> list[dict[str, Any]]:
        tables: list[dict[str, Any]] = self.get(key, list, f"written as {header}") or []
        if not tables or not all(isinstance(table, dict) for table in tables):
            self.refuse(f"it needs at least one `{key}`, written as {header}")
        return tables
