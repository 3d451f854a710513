"""A job at its current step, with the directory and the variables that this step gets."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from muxcore.model.plans import JobDefinition, Step
from muxcore.model.runs import JobRecord, Kind


class Current(NamedTuple):
    run: str  # the REF by which its commands know its run
    job: JobRecord
    definition: JobDefinition
    directory: str  # the job's, which may be its worktree
    launched_in: str | None = None  # that of the launch in flight, whatever has been edited since

    @property
    def step(self) -> Step:
        return self.definition.steps[self.job.steps_done]

    @property
    def cwd(self) -> str:
        if self.launched_in or self.step.cwd is None:
            return self.launched_in or self.directory
        return os.path.realpath(os.path.join(self.directory, os.path.expanduser(self.step.cwd)))

    @property
    def env(self) -> Mapping[str, str]:
        job, item = self.job, self.definition.item
        own = {"MUXCORE_RUN": self.run, "MUXCORE_JOB": job.name, "MUXCORE_STEP": self.step.name}
        own |= {} if item is None else {"MUXCORE_ITEM": item}
        return {**own, **self.definition.env, **(self.step.env or {})}

    def label(self, kind: Kind = "command") -> str:
        suffix = "" if kind == "command" else f" ({kind.replace('_', '-')})"
        return f"{self.job.name}/{self.step.name}{suffix}"
