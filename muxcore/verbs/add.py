import os
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated

from muxcore.context import Context
from muxcore.errors import BadInput
from muxcore.hints import hint
from muxcore.journal import Journal
from muxcore.launches.launcher import LaunchSpec
from muxcore.model import wire
from muxcore.model.documents import RunStatus
from muxcore.model.keys import key_for
from muxcore.model.options import Option, check_name, is_good_name, seconds
from muxcore.model.plans import JobDefinition, Step
from muxcore.model.records import NO_AGENT, checked
from muxcore.model.schemas import quoted, read_table
from muxcore.plans import schema
from muxcore.plans.loader import check_job
from muxcore.plugins import agents, backends
from muxcore.runs import admission
from muxcore.runs.status import run_status
from muxcore.verbs import refs
from muxcore.verbs.launch import Argv, CommandOptions
from muxcore.verbs.request import Request, StrPath


class Add(Request[RunStatus], CommandOptions):
    """Add a job to a queue or a plan's run.

    It returns at once. The result is the run's status, with the new job alone.
    """

    verb = "add"
    task = "plans and queues"
    examples = (
        "night --name tests --parallel 4 -- make test",
        "night --name fix --agent NAME --prompt 'Fix the parser' --verify 'make test'",
        "plan.toml --name deploy --needs build -- ./deploy",
    )
    tool = """Add a job to a queue or to a plan's run, and return at once. Its ref is RUN:NAME."""

    run: Annotated[
        StrPath,
        Option(
            "a plan's path, or a queue's name; a new name makes a queue", "RUN", positional=True
        ),
    ]
    argv: Argv = ()
    _: KW_ONLY
    name: Annotated[str, Option("the job's name, unique in the run", "JOB")]
    needs: Annotated[Sequence[str], Option("a job that must come first", "JOB")] = ()
    verify: Annotated[
        str | Sequence[str] | None, Option("a shell command that must pass too", "C", once=True)
    ] = None
    retries: Annotated[int, Option("further tries after a failure (0)", "N")] = 0
    merge: Annotated[
        str | None, Option("merge its worktree into this branch once it passes", "BRANCH")
    ] = None
    squash: Annotated[bool, Option("merge it as one plain commit")] = False
    changes: Annotated[bool, Option("expect its agent to change something in its worktree")] = True
    parallel: Annotated[int | None, Option("from now on, run this many jobs at once", "N")] = None

    def perform(self, context: Context) -> RunStatus:
        path, job = _plan_or_queue(context.journal, os.fspath(self.run)), self._job(context)
        if self.parallel is not None:
            read_table({"parallel": self.parallel}, schema.TOP, path)
        if self.backend:
            backends.create(context.plugins, self.backend)
        parts = {"name": job.name, "directory": os.path.realpath(job.cwd), "environment": job.env}
        more: dict[str, object] = {
            "needs": job.needs,
            "worktree": job.worktree,
            "parallel": self.parallel,
        }
        more |= {"base": job.base, "setup": job.setup}
        more |= {"merge": job.merge, "squash": job.squash, "changes": job.changes}
        step = wire.to_plain(job.steps[0])
        del step["start_timeout"]  # which is --timeout
        check_name("key", self.key)
        key = key_for("add", self.key, **step | parts | more)
        run = admission.add(context, path, job, self.parallel, key)
        return run_status(context.journal, run, self.name)

    def _job(self, context: Context) -> JobDefinition:
        cwd, env = self.directory(), dict(self.env or {})
        command, place = tuple(map(str, self.argv)), f"job {quoted(self.name)}"
        if not command and self.agent in (None, NO_AGENT):
            raise BadInput(
                "a job needs a command after --, or --agent with --prompt. "
                "For example: muxcore add night --name tests -- make test"
            )
        # A job that it needs may be what makes its directory.
        as_launch = LaunchSpec(command or ("agent",), "/" if self.needs else cwd, env, self)
        as_launch._replace(name=self.name, timeout=seconds(self.timeout, "timeout")).check()
        read_table({"needs": list(self.needs)}, schema.JOB, place)
        merging: dict[str, object] = {"squash": self.squash, "changes": self.changes}
        merging |= {} if self.merge is None else {"merge": self.merge}
        in_worktree = read_table(self.worktree_options() | merging, schema.JOB, place)
        needs, step = tuple(dict.fromkeys(self.needs)), self._step(context, command, place)
        job = JobDefinition(self.name, cwd, env, needs, (step,), added=True, **in_worktree)
        check_job(job, place)
        return job

    def _step(self, context: Context, command: tuple[str, ...], place: str) -> Step:
        self.check_agent_options(bool(command))
        agent = self._agent(context, command)
        verify = list(self.verify) if isinstance(self.verify, tuple) else self.verify
        given = {"retries": self.retries} | ({} if verify is None else {"verify": verify})
        return Step(
            "main",
            command,
            interactive=agent not in (None, NO_AGENT),
            on_interrupt="restart" if command else "continue",
            on_fail="restart" if command else "continue",
            start_timeout=seconds(self.timeout, "timeout"),
            agent=agent,
            args=tuple(self.args),
            permissions=self.permissions,
            allow=tuple(self.allow),
            prompt=None if self.prompt is None else checked(self.prompt),
            **self.launch_options(),
            **read_table(given, schema.STEP, place),
        )

    def _agent(self, context: Context, command: Sequence[str]) -> str | None:
        """A prompt is typed only at a known agent, as nothing else shows when its turn is done."""
        if self.prompt is None or self.agent not in (None, NO_AGENT):
            return self.agent
        for name, plugin in agents.load_all(context.plugins).items():
            if self.agent is None and plugin.recognises(command):
                return name
        raise BadInput(f"a prompt needs an agent. Name one with --agent; see {hint('agents')}.")


def _plan_or_queue(journal: Journal, given: str) -> str:
    """The plan of the run that `given` names. With no such run, a path is a plan's."""
    if run := refs.find_run(journal, given):
        admission.check_may_drive(journal, run)
        return run.plan
    if "\0" not in given and ("/" in given or given.endswith(".toml") or os.path.isfile(given)):
        return os.path.realpath(given)
    if ":" in given or not is_good_name(given):
        raise BadInput(
            f"bad queue {given[:200]!r}. Give a plan's path, or a name of 1 to 200 printable "
            "characters with no colon."
        )
    return given
