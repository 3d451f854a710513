"""`report`, laid out for people. It gives as much detail as fits on the screen."""

import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from muxcore.cli.output import paint, safe
from muxcore.hints import hint
from muxcore.model.reports import JobReport, RunReport
from muxcore.model.usage import Total, added_up, spell_cost, spell_usage
from muxcore.terminal.widths import width_of

# How many lines a job that needs a person may take, and how the other jobs are listed.
_LAYOUTS = (
    (8, "rows"), (4, "rows"), (4, "columns"), (3, "columns"), (2, "columns"), (2, "names"),
    (1, "names"),
)  # fmt: skip
_COMMAND = re.compile(r"""`(muxcore (?:'[^']*'|"'"|[^`'])*)`""")
_WORD = re.compile(rf"{_COMMAND.pattern}\S*|\S+")  # a command is never broken
_STATES = (
    "merged", "done", "parked", "blocked", "running", "interrupted", "not started", "aborted",
)  # fmt: skip
_LONGEST_NAME = 30
_MOST_RUNS = 3


def report(found: RunReport) -> str:
    if not found.runs:
        return f"There is no run to report on. Start a plan with {hint('up', 'PLAN')}."
    width, height = shutil.get_terminal_size()
    page, lines = _Page(found, max(width, 40)), list[str]()
    for detail, listing in _LAYOUTS:
        sections = page.sections(detail, listing)
        lines = [line for section in sections for line in section]
        if len(lines) + len(sections) <= height:  # the shell's prompt takes a line too
            return "\n\n".join(map("\n".join, sections))
        if len(lines) < height:
            break
    return "\n".join(lines)


def in_full(job: JobReport) -> str:
    facts = {
        "reason": job.reason,
        "action": job.action,
        "branch": job.branch,
        "worktree": job.worktree,
        "changes": _changes(job),
        "merged": job.merged,
        "denied": "; ".join(job.denied),
        "usage": job.usage and _bill(Total(job.usage, job.cost_is_estimate), [job]),
    }
    lines = [f"job {job.ref} {paint(_state(job), job.state)}"]
    lines += [f"  {label:10}{_line(text)}" for label, text in facts.items() if text]
    answer = ["", safe(job.answer.replace("\r\n", "\n").expandtabs())] if job.answer else []
    return "\n".join([*lines, *answer])


class _Page:
    def __init__(self, found: RunReport, width: int) -> None:
        self._found, self._width = found, width
        self._plans = {run.id: _line(run.plan.rpartition("/")[2]) for run in found.runs}
        self._namesakes = Counter(job.name for job in found.jobs)

    def sections(self, detail: int, listing: str) -> list[list[str]]:
        groups = defaultdict[str, list[JobReport]](list)
        for job in self._found.jobs:
            groups["needs you" if job.needs_person else _state(job)].append(job)
        calls = [line for job in groups.pop("needs you", []) for line in self._call(job, detail)]
        for run in self._found.runs:
            if run.state == "interrupted":
                resume = hint("resume", run.id).strip("`")
                calls.append(f"  {self._plans[run.id]} has work left, and no driver: {resume}")
        sections = [self._heading(), calls and [paint("Needs you", "parked"), *calls]]
        for state in _STATES:
            if groups[state]:
                sections.append(self._group(state, groups[state], listing))
        if self._found.usage:
            total = Total(self._found.usage, self._found.cost_is_estimate)
            sections.append(self._wrapped(f"Bill: {_bill(total, self._found.jobs)}", ""))
        return [section for section in sections if section]

    def _heading(self) -> list[str]:
        counts = Counter(map(_state, self._found.jobs))
        tally = ", ".join(f"{counts[state]} {state}" for state in _STATES if counts[state])
        plans = ", ".join(self._plans.values())
        plans = plans if len(self._plans) <= _MOST_RUNS else f"{len(self._plans)} runs"
        return [f"{_cut(plans, max(self._width - len(tally) - 2, 12))}: {tally}"]

    def _call(self, job: JobReport, detail: int) -> list[str]:
        """Why the job needs a person, and what to do, in about that many lines."""
        name, reason = self._name(job), _line(job.reason or job.state)
        # A dialog's options are an agent's words, so no command is taken from them.
        action, _, choices = (job.action or "").partition(", where CHOICE ")
        commands = [safe(each) for each in _COMMAND.findall(action)]
        verb = "status" if (job.action or "").startswith("None:") else "retry"
        fallback = safe(hint(verb, job.ref)[1:-1])
        command = commands[-1] if commands else fallback
        if detail < 4:  # the step's name is the first thing that can be spared
            reason = re.sub(r"^step \S+ ", "", reason)
        if detail == 1:
            if job.state == "parked" and width_of(command) > 0.6 * self._width:
                command = fallback
            room = max(self._width - width_of(command) - 4, width_of(name))
            return [f"  {_padded(_cut(f'{name}  {reason}', room), room)}  {command}"]
        notes = [] if commands or not job.action else [_line(job.action)]  # the plan's `on_park`
        notes += [_line(f"CHOICE {choices}")] if choices else []
        if job.answer and _line(job.answer)[:40] not in reason:
            notes.append(f'Its answer: "{_line(job.answer)}"')
        if job.denied and _line(job.denied[0])[:40] not in reason:
            notes.append(f"Denied: {_line('; '.join(job.denied))}")
        if detail <= 4 or not commands:  # the first command shows the fault, or mends it
            commands = [commands[0], command] if detail == 4 and commands[1:] else [command]
        said = " ".join([f"{name}: {reason}{'.' * bool(notes)}", *notes])
        lines = self._wrapped(said, "  ", detail - len(commands))
        return [*lines, *(f"      {each}" for each in commands)]

    def _group(self, state: str, jobs: Sequence[JobReport], listing: str) -> list[str]:
        title = paint(state.capitalize(), "done" if state == "merged" else state)
        if listing == "names":
            names = ", ".join(map(self._name, jobs))
            return self._wrapped(f"{state.capitalize()}: {names}", "")
        work = [job for job in jobs if job.worktree]
        if state == "merged" and work:
            title += f"; to remove the worktrees: {hint('clean')[1:-1]}"
        lines = list(self._rows(jobs) if listing == "rows" else self._columns(jobs))
        if state == "done" and (work := [job for job in work if job.changes and job.changes.files]):
            steps = " and ".join(hint(verb, work[0].ref) for verb in ("diff", "merge"))
            lines += self._wrapped(safe(f"To review one and merge it: {steps}"), "  ")
        return [title, *lines]

    def _rows(self, jobs: Sequence[JobReport]) -> Iterator[str]:
        cells = [
            (self._name(job), (job.merged or "")[:7], _changes(job), _cost(job)) for job in jobs
        ]
        for job, row in zip(jobs, _aligned(cells), strict=True):
            denied = f"({len(job.denied)} denied) " if job.denied else ""
            said = _line(_news(job) or job.answer or "")
            yield _cut(f"  {row}  {denied}{said}", self._width).rstrip()

    def _columns(self, jobs: Sequence[JobReport]) -> Iterator[str]:
        cells = _aligned([(self._name(j), _changes(j, files=False), _cost(j)) for j in jobs], " ")
        across = max((self._width + 1) // (width_of(cells[0]) + 3), 1)
        for start in range(0, len(cells), across):
            yield f"  {'   '.join(cells[start : start + across])}".rstrip()
        for reason, count in Counter(filter(None, map(_news, jobs))).most_common(2):
            yield _cut(f"  {count} of them: {_line(reason)}", self._width)

    def _name(self, job: JobReport) -> str:
        name = job.name if self._namesakes[job.name] == 1 else f"{self._plans[job.run]}:{job.name}"
        return _cut(_line(name), max(_LONGEST_NAME, self._width // 2))

    def _wrapped(self, text: str, indent: str, most: int | None = None) -> list[str]:
        lines = [indent]
        for word in (found[0] for found in _WORD.finditer(text)):
            word = word if _COMMAND.match(word) and not most else _cut(word, self._width - 6)
            if not lines[-1].strip():
                lines[-1] += word
            elif width_of(f"{lines[-1]} {word}") <= self._width:
                lines[-1] += f" {word}"
            elif len(lines) == most:
                return [*lines[:-1], _cut(f"{lines[-1]} {word}", self._width)]
            else:
                lines.append(f"{indent}  {word}")
        return lines


def _state(job: JobReport) -> str:
    if job.state == "done":
        return "merged" if job.merged else "done"
    return "blocked" if job.needs_person and job.state != "parked" else job.state.replace("_", " ")


def _news(job: JobReport) -> str | None:
    """Its reason, unless that only says that a repeated `merge` had nothing to do."""
    is_repeat = job.merged and re.fullmatch(r"\S+ already has all of its work", job.reason or "")
    return None if is_repeat else job.reason


def _changes(job: JobReport, *, files: bool = True) -> str:
    if (changes := job.changes) is None:
        return ""
    count = f"{changes.files} file{'s' * (changes.files != 1)} " * files
    return f"{count}+{changes.added} -{changes.removed}" if changes.files else "no change"


def _cost(job: JobReport) -> str:
    return spell_cost(job.usage, job.cost_is_estimate) or spell_usage(job.usage)


def _bill(total: Total, jobs: Iterable[JobReport]) -> str:
    def price(total: Total) -> str:
        return spell_cost(*total) + " (~ is an estimate from list prices)" * total.is_estimate

    tokens = spell_usage(total.usage).partition(",")[0]
    if total.usage and total.usage.cost is not None:
        return f"{tokens}, {price(total)}"
    priced = [job for job in jobs if job.usage and job.usage.cost is not None]
    if not priced:
        return f"{tokens}, at an unknown cost"
    known = added_up(Total(job.usage, job.cost_is_estimate) for job in priced)
    return f"{tokens}, more than {price(known)}, as some have no known price"


def _line(text: str) -> str:
    return safe(" ".join(text[:4000].split()))


def _aligned(rows: Sequence[Sequence[str]], gap: str = "  ") -> list[str]:
    """Columns that are empty in every row are left out."""
    widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]
    return [
        gap.join(_padded(cell, width) for cell, width in zip(row, widths, strict=True) if width)
        for row in rows
    ]


def _padded(text: str, width: int) -> str:
    return text + " " * (width - width_of(text))


def _cut(text: str, width: int) -> str:
    if width_of(text := text[: 4 * width]) <= width:
        return text
    text = text[:width]
    while text and width_of(text) > width - 3:
        text = text[:-1]
    return f"{text}..."
