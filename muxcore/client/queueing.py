"""Requests about plans and queues. `Add`, `Up` and `Retry` return at once, with a driver going."""

import json
import os
from collections.abc import Mapping
from typing import ClassVar

from muxcore.client import refs
from muxcore.client.launching import absolute
from muxcore.client.request import Request
from muxcore.context import Context
from muxcore.errors import BadInput
from muxcore.journal import Journal, runs
from muxcore.launches.launcher import DEFAULT_TIMEOUT, LaunchSpec, is_good_name
from muxcore.model.documents import RunStatus
from muxcore.model.durations import Duration, seconds, seconds_or_none
from muxcore.model.launches import NO_AGENT
from muxcore.model.messages import checked
from muxcore.model.plans import JobDefinition, Plan, Step
from muxcore.model.runs import JobRecord
from muxcore.plugins import agents, backends
from muxcore.protocol import Place


class Add(Request[RunStatus]):
    """The result is the run's status, with the new job alone."""

    run: str
    name: str
    command: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    verify: str | tuple[str, ...] | None = None
    parallel: int | None = None
    retries: int = 0
    worktree: str | None = None
    # The rest are those of a launch.
    backend: str | None = None
    cwd: str | None = None
    env: Mapping[str, str] | None = None
    timeout: Duration = DEFAULT_TIMEOUT
    ready_delay: Duration | None = None
    gate: bool = True
    agent: str | None = None
    prompt: str | None = None
    key: str | None = None
    place: Place | None = None
    session: str | None = None
    log: bool = True

    def perform(self, context: Context) -> RunStatus:
        from muxcore.plans import schema
        from muxcore.plans.schema import read_table
        from muxcore.runs import admission
        from muxcore.runs.status import run_status

        path, job = _plan_or_queue(context.journal, self.run), self._job(context)
        if self.parallel is not None:
            read_table({"parallel": self.parallel}, schema.TOP, path)
        if self.backend:
            backends.create(context.plugins, self.backend)
        run = admission.add(context, path, job, self.parallel)
        return run_status(context.journal, run, self.name)

    def _job(self, context: Context) -> JobDefinition:
        from muxcore.plans import schema
        from muxcore.plans.loader import check_job
        from muxcore.plans.schema import quoted, read_table

        cwd, env = absolute("." if self.cwd is None else self.cwd), dict(self.env or {})
        if not self.command and self.agent in (None, NO_AGENT):
            raise BadInput(
                "a job needs a command after --, or --agent with --prompt. "
                "For example: muxcore add night --name tests -- make test"
            )
        LaunchSpec(
            self.command or ("agent",), "", "/" if self.needs else cwd, env,
            name=self.name, timeout=seconds(self.timeout, "timeout"),
            key=self.key, place=self.place, session=self.session,
        ).check()  # fmt: skip
        place = f"job {quoted(self.name)}"
        branch = {} if self.worktree is None else {"worktree": self.worktree}
        read_table({"needs": list(self.needs), **branch}, schema.JOB, place)
        step = self._step(self._agent(context), place)
        job = JobDefinition(
            self.name, cwd, env, tuple(dict.fromkeys(self.needs)), (step,),
            worktree=self.worktree, added=True, key=self.key, log=self.log,
            backend=self.backend, place=self.place, session=self.session,
        )  # fmt: skip
        check_job(job, place)
        return job

    def _agent(self, context: Context) -> str | None:
        """A prompt is typed only at a known agent, as nothing else shows when its turn is done."""
        if self.prompt is None or self.agent not in (None, NO_AGENT):
            return self.agent
        for name, plugin in agents.load_all(context.plugins).items():
            if self.agent is None and plugin.recognises(self.command):
                return name
        raise BadInput("a prompt needs an agent. Name one with --agent; see `muxcore agents`.")

    def _step(self, agent: str | None, place: str) -> Step:
        from muxcore.plans import schema
        from muxcore.plans.schema import read_table

        verify = list(self.verify) if isinstance(self.verify, tuple) else self.verify
        given = {"retries": self.retries} | ({} if verify is None else {"verify": verify})
        is_built = not self.command
        return Step(
            "main",
            self.command,
            interactive=agent not in (None, NO_AGENT),
            on_interrupt="continue" if is_built else "restart",
            on_fail="continue" if is_built else "restart",
            start_timeout=seconds(self.timeout, "timeout"),
            gate=self.gate,
            ready_delay=seconds_or_none(self.ready_delay, "ready delay"),
            agent=agent,
            prompt=None if self.prompt is None else checked(self.prompt),
            **read_table(given, schema.STEP, place),
        )


class Up(Request[RunStatus]):
    """Make a run match its plan. Given a queue, it only sees that work left there has a driver."""

    plan: str
    backend: str | None = None

    def perform(self, context: Context) -> RunStatus:
        from muxcore.plans.loader import load_plan
        from muxcore.runs import admission
        from muxcore.runs.status import run_status

        journal = context.journal
        if run := refs.find_run(journal, self.plan):
            admission.check_may_drive(journal, run)
            run = admission.up(context, run.plan, admission.plan_of(journal, run), self.backend)
        else:
            plan = load_plan(self.plan)
            run = admission.up(context, plan.path, plan, self.backend)
        return run_status(journal, run)


class Retry(Request[RunStatus]):
    """The result is the run's status, with that job alone."""

    ref: str
    from_step: str | None = None
    key: str | None = None  # a repeat with the same key does nothing again

    def perform(self, context: Context) -> RunStatus:
        from muxcore.runs import admission
        from muxcore.runs.status import run_status

        journal = context.journal
        if not isinstance(job := refs.launch_or_job(journal, self.ref), JobRecord):
            raise BadInput(
                f"{self.ref} is a launch. Name a job as RUN:JOB, and a step with --from."
            )
        run = runs.stored_run(journal, job.run)
        admission.check_may_drive(journal, run)
        run = admission.retry(context, run, job, self.from_step, self.key)
        return run_status(journal, run, job.name)


class ReadPlan(Request[Plan]):
    """With `portable`, it is for another machine, so each `cwd` keeps its `~` and its links."""

    only_reads: ClassVar = True
    uses_journal: ClassVar = False
    plan: str
    portable: bool = False

    def perform(self, context: Context) -> Plan:
        from muxcore.plans.loader import load_plan

        return load_plan(self.plan, portable=self.portable)


class RunManaged(Request[RunStatus]):
    """Drive one job of a fleet's run, in the caller's thread. Its plan's `path` is RUN:JOB."""

    plan: Plan
    backend: str | None = None
    fresh: bool = False
    retry: tuple[str, ...] = ()
    from_step: str | None = None

    def perform(self, context: Context) -> RunStatus:
        from muxcore.runs.admission import Options, drive
        from muxcore.runs.lease import Control

        jobs = {
            name: job._replace(cwd=os.path.expanduser(job.cwd))
            for name, job in self.plan.jobs.items()
        }
        options = Options(self.backend, self.fresh, self.retry, from_step=self.from_step)
        return drive(context, self.plan._replace(jobs=jobs), Control(context.deadline), options)


class PlanSchema(Request[str]):
    """The JSON Schema of a plan, as text."""

    only_reads: ClassVar = True
    uses_journal: ClassVar = False

    def perform(self, context: Context) -> str:
        from muxcore.plans.schema import json_schema

        return json.dumps(json_schema(), indent=2)


def _plan_or_queue(journal: Journal, given: str) -> str:
    """A run's, if there is one. Else what looks like a file is a plan, and the rest is a queue."""
    from muxcore.runs.admission import check_may_drive

    if run := refs.find_run(journal, given):
        check_may_drive(journal, run)
        return run.plan
    if "\0" not in given and ("/" in given or given.endswith(".toml") or os.path.isfile(given)):
        return os.path.realpath(given)
    if ":" in given or not is_good_name(given):
        raise BadInput(
            f"bad queue {given[:200]!r}. Give a plan's path, or a name of 1 to 200 printable "
            "characters with no colon."
        )
    return given
