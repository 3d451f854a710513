"""The keys by which a job names others: `needs`, `after` and its steps' `inputs`."""

import fnmatch
import functools
import graphlib
import itertools
import operator
from collections.abc import Collection, Iterable, Mapping, Sequence

from muxcore.model.options import LONGEST_NAME
from muxcore.model.plans import JobDefinition
from muxcore.model.schemas import quoted, refuse, suggest

MOST_PATTERNS = 4_000
MOST_LINKS = 1_000_000  # between jobs, once the patterns are written out


def is_pattern(entry: str) -> bool:
    return len(entry) <= LONGEST_NAME and any(mark in entry for mark in "*?[")


def matches(entry: str, names: Collection[str]) -> list[str]:
    """An exact name wins, so a name with a `*` or a `[` in it can still be given."""
    if entry in names:
        return [entry]
    return fnmatch.filter(names, entry) if is_pattern(entry) else []


class Names:
    """Writes out the patterns that stand for a run's jobs."""

    def __init__(self, place: str, names: Iterable[str]) -> None:
        self._place, self._names = place, dict.fromkeys(names)
        self._matched: dict[str, list[str]] = {}
        self._links = 0

    def written_out(self, job: JobDefinition) -> JobDefinition:
        where = f"job {job.name!r}"
        return job._replace(
            needs=self.jobs(job.name, job.needs, f"{where}: `needs`"),
            after=self.jobs(job.name, job.after, f"{where}: `after`"),
        )

    def jobs(
        self, own: str, entries: Iterable[str], where: str, steps: Collection[str] = ()
    ) -> tuple[str, ...]:
        """The jobs that the entries of job `own` name. An entry may name `steps` instead."""
        found: list[str] = []
        for entry in entries:
            if entry in steps:
                continue
            named = [name for name in self._matches(entry) if name != own or name == entry]
            self._links += len(named) + len(steps)
            if self._links > MOST_LINKS or len(self._matched) > MOST_PATTERNS:
                limits = f"{MOST_LINKS:,} links between jobs, or {MOST_PATTERNS:,} patterns"
                refuse(self._place, f"it has over {limits}. Split it into several plans")
            if not (named or matches(entry, steps)):
                refuse(self._place, f"{where} {self._fault(entry, own, steps)}")
            found += named
        return tuple(dict.fromkeys(found))

    def _matches(self, entry: str) -> list[str]:
        if not is_pattern(entry):
            return matches(entry, self._names)
        if entry not in self._matched:
            self._matched[entry] = matches(entry, self._names)
        return self._matched[entry]

    def _fault(self, entry: str, own: str, steps: Collection[str]) -> str:
        what = "job or earlier step" if steps else "job"
        if is_pattern(entry):
            return f"has the pattern {quoted(entry)}, which matches no other {what}. Correct it"
        return _unknown(what, entry, {*self._names, *steps} - {own})


def resolve(place: str, jobs: Mapping[str, JobDefinition]) -> dict[str, JobDefinition]:
    """A plan's jobs, with names in place of the patterns of `needs` and `after`."""
    names = Names(place, jobs)
    jobs = {name: names.written_out(job) for name, job in jobs.items()}
    order = check_order(place, {job.name: (job.needs, job.after) for job in jobs.values()})
    # Sets of jobs are kept as bits, as a long chain has millions of pairs.
    bit, earlier = {name: 1 << number for number, name in enumerate(order)}, dict[str, int]()
    for job in map(jobs.__getitem__, order):
        direct = (bit[name] | earlier[name] for name in (*job.needs, *job.after))
        earlier[job.name] = functools.reduce(operator.or_, direct, 0)
        steps: set[str] = set()
        for step in job.steps:
            where = f"job {job.name!r}, step {step.name!r}: `inputs`"
            for name in names.jobs(job.name, step.inputs, where, steps):
                if name == job.name:
                    refuse(place, f"{where} names its own job. Name its earlier steps instead")
                if not earlier[job.name] & bit[name]:
                    fault = f"names the job {name!r}, which is not sure to come first"
                    refuse(place, f"{where} {fault}. Add it to this job's `needs` or `after`")
            steps.add(step.name)
    return jobs


def check_order(place: str, links: Mapping[str, tuple[Sequence[str], Sequence[str]]]) -> list[str]:
    """`links` has each job's `needs` and `after`. Returns the jobs, each behind those."""
    for job, (needs, after) in links.items():
        for key, named in (("needs", needs), ("after", after)):
            if unknown := [name for name in named if name not in links]:
                refuse(place, f"job {job!r}: `{key}` {_unknown('job', unknown[0], links)}")
    try:
        earlier = {job: (*needs, *after) for job, (needs, after) in links.items()}
        return list(graphlib.TopologicalSorter(earlier).static_order())
    except graphlib.CycleError as error:
        jobs = error.args[1][::-1]
        is_of_needs = all(later in links[job][0] for job, later in itertools.pairwise(jobs))
        circle = " -> ".join(map(repr, jobs[:11])) + " -> ..." * (len(jobs) > 11)
        key = "needs" if is_of_needs else "after"
        refuse(place, f"`{key}` is circular: {circle}. Remove one of those entries")


def _unknown(what: str, name: str, known: Collection[str]) -> str:
    advice = suggest(name, known) or "Add it, or remove the entry"
    return f"names the unknown {what} {quoted(name)}. {advice}"
