"""Finds an agent's JSON Lines record, and turns its lines into entries, as a manifest says."""

import contextlib
import glob
import json
import math
import os
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from muxcore import entries
from muxcore.agent_protocol import AgentProcess
from muxcore.agent_toolkit import changed_since, option, read_lines, summary_of, text_of, time_of
from muxcore.entries import Entry, Mark
from muxcore.manifests.patterns import Patterns

Table = Mapping[str, Any]

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^{}]*))?\}")
_ANY = "\0"  # stands for the parts of a path that are not known
_NO_FIELDS = {"kind", "each", "stop", "sure"}
_CUT_OFF = "The answer kept reaching the model's output limit, and may not be whole"
_SHORT_OF_LIMIT = 4  # tokens. Some models stop just before it
_LARGEST_SETTINGS, _MOST_LIMITS = 4 << 20, 100
_MILLISECONDS = 1e11  # as seconds, a larger time would be after the year 5000


def filled(template: str, **values: object) -> str:
    return re.sub(r"\{(\w+)\}", lambda name: str(values.get(name[1], name[0])), template)


class Record:
    def __init__(self, table: Table, file: str) -> None:
        self._table, self._file = table, file

    def transcript(self, process: AgentProcess) -> str | None:
        name = self._id_in_file(process) or self.id_in(process.argv)
        if "{pid}" not in self._table["path"]:
            return self.with_id(name, process.cwd, process.env)
        patterns = (self._path(process.cwd, process.env, name, pid) for pid in process.family)
        found = changed_since((p for each in patterns for p in _paths(each)), process.started_at)
        return next(found, None)  # an earlier process may have had the same pid

    def candidates(self, process: AgentProcess, since: float) -> Iterable[str]:
        if process.family and "{pid}" in self._table["path"]:
            return ()
        return changed_since(_paths(self._path(process.cwd, process.env)), since)

    def id_in(self, argv: Iterable[str]) -> str | None:
        return option(list(argv), *self._table.get("id_options", ()))

    def with_id(self, name: str | None, cwd: str, env: Mapping[str, str]) -> str | None:
        if not (name and re.fullmatch(r"[\w-]+", name) and "{id}" in self._table["path"]):
            return None
        path = self._path(cwd, env, name)
        return min(_paths(path), default=None) if _ANY in path else path

    def conversation_id(self, transcript: str) -> str | None:
        parts = zip(self._table["path"].split("/")[::-1], transcript.split("/")[::-1], strict=False)
        for template, part in parts:
            before, has_id, after = template.partition("{id}")
            if has_id:  # what varies beside it is taken to end at a separator
                before, after = (re.sub(r"\{\w+\}", "*", each) for each in (before, after))
                if "*" in before:
                    part = part.partition(before.rpartition("*")[2] or _ANY)[2] or part
                return part.removeprefix(before).rpartition(after.partition("*")[0] or _ANY)[0] or (
                    part.removeprefix(before)
                )
        return Path(transcript).stem

    def read(self, transcript: str, since: str | None) -> Iterable[Entry | Mark]:
        patterns = Patterns(self._file)

        def translate(line: Table, memory: dict[str, Any]) -> list[Entry]:
            found = self._entries("entry", line, patterns)
            found = [entries.Unknown(is_message=True)] if found is None else found
            cuts = self._table.get("cuts")
            return _as_part(found, line, memory, cuts) if cuts else found

        return read_lines(transcript, since, translate)

    def output_limits(self, process: AgentProcess) -> Iterator[int]:
        cuts, env = self._table["cuts"], process.env
        yield from cuts.get("limits", ())
        if not (names := cuts.get("settings")):
            return
        texts = [f"{name}={env[name]}" for name in names if name in env]
        for template in cuts.get("files", ()):
            for path in _paths(_expanded(template, process.cwd, env, None, None)):
                with contextlib.suppress(OSError), open(path, "rb") as file:
                    texts.append(file.read(_LARGEST_SETTINGS).decode(errors="replace"))
        # It suits JSON, TOML, YAML and .env files alike.
        setting = rf"""\b(?:{"|".join(map(re.escape, names))})["']?\s*[:=][\s"']*(\d{{1,9}})\b"""
        for limit in [*map(int, re.findall(setting, "\n".join(texts)))][:_MOST_LIMITS]:
            yield from range(max(1, limit - _SHORT_OF_LIMIT), limit + 1)

    def last_words(self, output: str, exit_code: int, time: float) -> Iterable[Entry]:
        ending = {"output": output.strip(), "code": exit_code}
        return self._entries("exit", ending, Patterns(self._file)) or ()

    def _path(
        self, cwd: str, env: Mapping[str, str], name: str | None = None, pid: int | None = None
    ) -> str:
        return _expanded(self._table["path"], cwd, env, name, pid)

    def _id_in_file(self, process: AgentProcess) -> str | None:
        pids = filter(None, process.family or [process.pid])  # a killed process leaves its file
        for pid in pids if "id_file" in self._table else ():
            pattern = _expanded(self._table["id_file"], process.cwd, process.env, None, pid)
            for path in changed_since(_paths(pattern), process.started_at):
                with contextlib.suppress(OSError, ValueError, RecursionError):
                    name = _field(json.loads(Path(path).read_bytes()), self._table["id_field"])
                    if isinstance(name, str) and (process.family or _is_of_its_boot(path, process)):
                        return name
        return None

    def _entries(self, key: str, line: Table, patterns: Patterns) -> list[Entry] | None:
        """None if the line fits nothing."""
        time = _time(_field(line, self._table["time"])) if "time" in self._table else None
        found: list[Entry | None] = []
        for number, rule in enumerate(self._table.get(key, ()), 1):
            items = _field(line, rule["each"]) if "each" in rule else line
            before = len(found)
            for item in items if isinstance(items, list) else [items]:
                if isinstance(item, dict):
                    fields = ChainMap({}, item, dict(line))
                    if _fits(rule, fields, patterns, f"`record`: {key} {number}"):
                        found.append(_entry(rule, fields, time))
            if rule.get("stop") and len(found) > before:
                break
        return [entry for entry in found if entry is not None] if found else None


def _is_of_its_boot(path: str, ended: AgentProcess) -> bool:
    """After a reboot, another process may have had the same pid."""
    import psutil  # too slow to import for `status`

    return not ended.started_at < psutil.boot_time() <= os.path.getmtime(path)


def _as_part(found: list[Entry], line: Table, memory: dict[str, Any], cuts: Table) -> list[Entry]:
    """The entries of a line that may go on with a cut answer, or start that answer over."""
    if not all(isinstance(each, entries.Text | entries.Spent | entries.End) for each in found):
        memory.pop("parts", None)
    end = next((e for e in found if isinstance(e, entries.End) and e.state == "done"), None)
    if end is None:
        return found
    earlier, most = memory.get("parts"), cuts.get("most_parts", math.inf)
    request = _sum(line, cuts.get("request"))
    memory["parts"] = parts = {"count": 1, **(earlier or {}), "request": request}
    if earlier and "request" in cuts and request in (None, 0, earlier["request"]):
        # Only a repeat of a request has its size. If all have one size, the figures are made up.
        parts["is_unclear"] = not request or "is_unclear" in earlier
        found = [entries.Wake(end.time), *found]
    elif earlier and "most_parts" in cuts:
        parts["count"] += 1
        first = next((each for each in found if isinstance(each, entries.Text)), None)
        found = [first._replace(continues=True) if first and e is first else e for e in found]
    lengths = filter(None, (_sum(line, formula) for formula in cuts.get("lengths", ())))
    ending = end._replace(lengths=tuple(lengths))
    if parts["count"] >= most or parts.get("is_unclear"):
        ending = entries.End("failed", _CUT_OFF, end.time, sure=False)
    return [ending if each is end else each for each in found]


def _expanded(
    template: str, cwd: str, env: Mapping[str, str], name: str | None, pid: int | None
) -> str:
    path = template.replace("*", _ANY)
    for _ in range(template.count("${")):  # from the inside out
        path = _VARIABLE.sub(lambda each: env.get(each[1]) or each[2] or "", path)
    if path.startswith("~/"):
        path = (env.get("HOME") or os.path.expanduser("~")) + path[1:]
    cwd = os.path.realpath(cwd)
    dashed = re.sub("[^a-zA-Z0-9]", "-", cwd)
    return os.path.join(
        cwd, filled(path, id=name or _ANY, pid=pid or _ANY, cwd=cwd, dashed_cwd=dashed)
    )


def _paths(pattern: str) -> Iterator[str]:
    return filter(os.path.isfile, glob.iglob(glob.escape(pattern).replace(_ANY, "*")))


def _field(value: Any, path: str) -> Any:
    """Follows names with dots between them. In a list, `*` is every item that has the rest."""
    if not path:
        return value
    if isinstance(value, list):
        head, _, rest = path.partition(".")
        if head == "*":
            return [each for item in value if (each := _field(item, rest)) is not None] or None
        return (
            _field(value[int(head)], rest) if head.isdecimal() and int(head) < len(value) else None
        )
    if not isinstance(value, Mapping):
        return None
    if path in value:  # a name may have a dot of its own
        return value[path]
    head, _, rest = path.partition(".")
    return _field(value.get(head), rest) if rest else None


def _text(value: object) -> str:
    if isinstance(value, list):
        return "".join(text_of([each]) if isinstance(each, dict) else _text(each) for each in value)
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _fits(rule: Table, fields: ChainMap[str, Any], patterns: Patterns, key: str) -> bool:
    """The patterns' named groups become fields."""
    if "when" not in rule:
        named = [rule[key].split()[0] for key in rule.keys() - _NO_FIELDS]
        return not named or any(_field(fields, path) is not None for path in named)
    for path, wanted in rule["when"].items():
        value = _field(fields, path)
        if isinstance(wanted, bool):
            if wanted == (value is None or value is False):
                return False
        elif value is not None and (found := patterns.fullmatch(key, wanted, _text(value))):
            fields.update(found.groupdict())
        else:
            return False
    return True


def _time(value: object) -> float | None:
    with contextlib.suppress(ValueError):
        number = float(str(value))
        return number / 1000 if number > _MILLISECONDS else number
    return time_of(value)


def _sum(fields: Table, formula: str | None) -> Any:
    """None if its first field is missing."""
    first, *rest = re.split(r" +([-+]) +", formula or "")
    if not formula or (total := _field(fields, first)) is None:
        return None
    for sign, path in zip(rest[::2], rest[1::2], strict=True):
        total += (_field(fields, path) or 0) * (1 if sign == "+" else -1)
    return total


def _entry(rule: Table, fields: Table, time: float | None) -> Entry | None:
    def value(key: str) -> Any:
        return _field(fields, rule[key]) if key in rule else None

    text, name = _text(value("text")), _text(value("id")) or None
    match kind := rule["kind"]:
        case "prompt" | "joined_prompt" | "text" if value("text") is None:
            return entries.Unknown(is_message=True)
        case "prompt" | "joined_prompt":
            return entries.Prompt(text, time, name, "new" if kind == "prompt" else "joins")
        case "text":
            return entries.Text(text, time, name)
        case "tool":
            return entries.ToolCall(_text(value("name")), summary_of(value("text")), time, name)
        case "result":
            return entries.ToolResult(text, time, name)
        case "denial":
            return entries.Denial(text, time, name)
        case "subagent_began":
            return entries.WorkBegan(name or "", "subagent", text, time)
        case "command_began":
            return entries.WorkBegan(name or "", "command", text, time)
        case "work_ended":
            return entries.WorkEnded(name or "", time, wakes=True)
        case "usage":
            keys = ("input", "output", "cache_read", "cache_write", "cost")
            spent = entries.Spent(*(_sum(fields, rule.get(key)) for key in keys))
            return spent._replace(model=_text(value("model")) or None, time=time, id=name)
        case "ignored":
            return None
    until, sure = _time(value("until")), rule.get("sure", True)
    return entries.End(kind, text or None, time, until=until, sure=sure)
