"""The budgets of a job and of its run."""

import json

from muxcore.journal import Journal, launches, runs
from muxcore.model.plans import JobDefinition
from muxcore.model.records import JobRecord
from muxcore.model.usage import Budget, total_of


def applies(journal: Journal, job: JobRecord, definition: JobDefinition) -> bool:
    return bool(definition.budget or runs.stored_run(journal, job.run).budget)


def fault(journal: Journal, job: JobRecord, definition: JobDefinition) -> str | None:
    """Why the job's agents may spend no more, worded to follow "the step"."""
    of_run = runs.stored_run(journal, job.run).budget
    for owner, budget, name in (
        ("job", definition.budget, job.name),
        ("run", of_run and Budget(*json.loads(of_run)), None),
    ):
        if budget and (
            why := budget.fault(total_of(launches.usages(journal, job.run, name)).usage)
        ):
            return f"was stopped, as the {owner}'s budget {why}"
    return None
