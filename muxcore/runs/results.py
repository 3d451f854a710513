"""What has come of a job: for `report`, and for the `inputs` of later steps."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from muxcore.agents import accounts
from muxcore.context import Context
from muxcore.errors import BadInput
from muxcore.journal import Journal, launches, runs
from muxcore.model import graph, wire
from muxcore.model.inputs import VARIABLE, Input, added_to
from muxcore.model.plans import JobDefinition
from muxcore.model.records import NO_AGENT, JobRecord, LaunchRecord
from muxcore.plans.relations import matches
from muxcore.plugins import agents
from muxcore.worktrees import registry
from muxcore.worktrees.notes import Worktree

_OUTPUT_LINES = 5000  # of a command, as an input


class Said(NamedTuple):
    answer: str | None
    denied: tuple[str, ...]


def said_in(context: Context, job: JobRecord, step: str | None = None) -> Said:
    """The last answer of the job's agents, or of one step's, and all that they were denied."""
    answer, denied = None, list[str]()
    for launch in filter(_has_agent, _newest_tries(context.journal, job, step)):
        fold = accounts.reading_of(context.journal, accounts.close(context, launch)).fold
        if answer is None and fold.last and fold.last.state == "done":
            answer = fold.last.answer
        denied[:0] = fold.denials
    return Said(answer, tuple(dict.fromkeys(denied)))


def worktree_of(journal: Journal, job: JobRecord) -> Worktree | None:
    with contextlib.suppress(BadInput):  # its repository may have gone
        return registry.of(journal, job)
    return None


def prompt_with_inputs(context: Context, job: JobRecord, definition: JobDefinition) -> str | None:
    """The prompt of the job's current step."""
    step = definition.steps[job.steps_done]
    if step.prompt is None or not step.inputs:
        return step.prompt
    given = {
        name: each._replace(answer=each.answer and quoted_for(context, step.agent, each.answer))
        for name, each in _inputs(context, job, definition).items()
    }
    return added_to(step.prompt, given)


def quoted_for(context: Context, agent: str | None, text: str) -> str:
    """Others' words, without the mentions that only this agent acts on."""
    plugin = agents.load(context.plugins, agent) if agent and agent != NO_AGENT else None
    return str(getattr(plugin, "quoted", str)(text))


def inputs_file(context: Context, job: JobRecord, definition: JobDefinition) -> Mapping[str, str]:
    """For the job's current step, as `LaunchSpec.files` takes it."""
    if not definition.steps[job.steps_done].inputs:
        return {}
    return {VARIABLE: json.dumps(wire.to_plain(_inputs(context, job, definition)), indent=2) + "\n"}


def _inputs(context: Context, job: JobRecord, definition: JobDefinition) -> dict[str, Input]:
    steps = [step.name for step in definition.steps[: job.steps_done]]
    jobs = {each.name: each for each in runs.jobs(context.journal, job.run)}
    earlier = graph.earlier_than(job, jobs)
    names = dict.fromkeys([*steps, *(name for name in jobs if name in earlier)])
    entries = definition.steps[job.steps_done].inputs
    return {
        name: _input(context, job, name) if name in steps else _input(context, jobs[name])
        for name in dict.fromkeys(name for entry in entries for name in matches(entry, names))
    }


def _input(context: Context, job: JobRecord, step: str | None = None) -> Input:
    tries = list(_newest_tries(context.journal, job, step))
    answer = said_in(context, job, step).answer
    if tries and not any(map(_has_agent, tries)):
        answer = accounts.end_of_output(context, tries[0], _OUTPUT_LINES).strip("\n")
    worktree = worktree_of(context.journal, job)
    path = str(worktree.path) if worktree and worktree.exists else None
    found = Input(job.state, job.reason, worktree.branch if worktree else None, path, answer)
    return found._replace(state="done", reason=None) if step else found


def _newest_tries(journal: Journal, job: JobRecord, step: str | None) -> Iterator[LaunchRecord]:
    """Each step's launches since its command was last started afresh. The newest comes first."""
    ahead = runs.steps(journal, job)[job.steps_done + 1 :]  # which a retry has gone back from
    passed = {each.name for each in ahead}
    for attempt in reversed(runs.attempts(journal, job)):
        if attempt.step in passed or attempt.kind not in ("command", "continue", "follow_up"):
            continue
        if attempt.kind == "command":
            passed.add(attempt.step)
        if step in (None, attempt.step) and (launch := launches.find(journal, attempt.launch)):
            yield launch


def _has_agent(launch: LaunchRecord) -> bool:
    return launch.has_agent
