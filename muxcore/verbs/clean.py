import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated

from muxcore.context import Context
from muxcore.errors import BadInput, NotFound
from muxcore.hints import hint
from muxcore.journal import Journal, launches, requests, runs
from muxcore.launches.evidence import reconcile
from muxcore.model.keys import key_for
from muxcore.model.records import JobRecord, RunRecord
from muxcore.model.work import Cleaned, KeptWorktree, RemovedWorktree
from muxcore.verbs import refs
from muxcore.verbs.request import REFS, Key, Request, StrPath
from muxcore.worktrees import cleaning, registry
from muxcore.worktrees.cleaning import Stays
from muxcore.worktrees.git import Repository
from muxcore.worktrees.notes import Worktree


class Clean(Request[Cleaned]):
    """Remove the worktrees and branches whose work is merged.

    The result says which were kept, and why.
    """

    verb = "clean"
    task = "plans and queues"
    examples = ("", "plan.toml", "night:fix")
    tool = """Remove the worktrees and branches whose work is merged. Any that holds unmerged work,
    or is in use, is kept and explained."""

    refs: Annotated[Sequence[StrPath] | None, REFS] = None
    _: KW_ONLY
    key: Key = None

    def perform(self, context: Context) -> Cleaned:
        journal, key = context.journal, key_for("clean", self.key, refs=self.refs)
        return requests.once(journal, key, context.deadline, Cleaned, lambda: self._clean(context))

    def _clean(self, context: Context) -> Cleaned:
        journal = context.journal
        if self.refs is None:
            found = [each for each, _ in registry.everything(journal.root, *_git_dir_here())]
        else:
            found = [each for ref in self.refs for each in worktrees_named(journal, os.fspath(ref))]
        outcomes = [
            cleaning.clean(context, worktree, lambda each: _check_unused(journal, each))
            for worktree in {each.path: each for each in found}.values()
            if cleaning.is_left(worktree)
        ]
        return Cleaned(
            tuple(each for each in outcomes if isinstance(each, RemovedWorktree)),
            tuple(each for each in outcomes if isinstance(each, KeptWorktree)),
        )


def worktrees_named(journal: Journal, ref: str) -> list[Worktree]:
    """Those of a run, a job or a launch, even if it has been pruned; or that of a branch."""
    try:
        thing = refs.resolve(journal, ref)
    except BadInput as error:
        if ":" not in ref and not isinstance(error, NotFound):
            raise  # several jobs have that name
        plan, colon, job = ref.rpartition(":") if ":" in ref else (ref, "", "")
        path = "" if "\0" in ref else os.path.realpath(os.path.expanduser(plan))
        names = (ref, f"{path}{colon}{job}")
        if found := _noted(journal, *names):
            return found if _is_a_run(names, found[0]) else [_only_one(ref, found)]
        raise error from None
    if isinstance(thing, RunRecord):
        jobs = (registry.of(journal, job) for job in runs.jobs(journal, thing.id))
        found = [*_noted(journal, thing.id), *filter(None, jobs)]
        return list({each.path: each for each in found}.values())
    if worktree := registry.of(journal, thing):
        return [worktree]
    raise NotFound(f"{ref} has no worktree. Name a job or a launch that was given one.")


def _is_a_run(names: tuple[str, ...], worktree: Worktree) -> bool:
    """A worktree's notes have each of its jobs as RUN:JOB."""
    return any(ref.rpartition(":")[0] in names for ref in worktree.notes().refs if ":" in ref)


def _only_one(ref: str, found: list[Worktree]) -> Worktree:
    """Pruned jobs may share a name, and several repositories may have a branch."""
    if len(left := list(filter(cleaning.is_left, found)) or found) > 1:
        paths = ", ".join(str(each.path) for each in left[:10])
        raise BadInput(f"{ref} fits {len(left)} worktrees. Name one of: {paths}")
    return left[0]


def _noted(journal: Journal, *names: str) -> list[Worktree]:
    return [
        each
        for each, notes in registry.everything(journal.root, *_git_dir_here())
        if {*names} & {*notes.refs, each.branch, str(each.path)}
    ]


def _git_dir_here() -> list[Path]:
    with contextlib.suppress(BadInput, OSError):
        return [Repository(os.getcwd()).git_dir]
    return []


def _check_unused(own: Journal, worktree: Worktree) -> None:
    roots = dict.fromkeys([str(own.root), *worktree.notes().state_dirs])
    for journal in filter(None, (registry.journal_at(root, own) for root in roots)):
        there = () if journal is own else ("--state-dir", str(journal.root))
        for job in _unfinished_jobs(journal, worktree):
            raise Stays(
                "unfinished",
                f"job {job.ref} needs it, and is {job.state.replace('_', ' ')}. Let that finish, "
                f"or give it up: {hint(*there, 'abort', job.ref)}",
            )
        for launch in launches.asleep(journal):
            if registry.is_within(launch.cwd, worktree):
                advice = f"To give that agent up: {hint(*there, 'abort', launch.id)}"
                raise Stays("in_use", f"{launch.label} is asleep in it. {advice}")
        for launch in launches.live(journal):
            if registry.is_within(launch.cwd, worktree) and reconcile(journal, launch.id).is_live:
                raise Stays(
                    "in_use",
                    f"launch {launch.id} is running in it. Let that finish, or end it: "
                    f"{hint(*there, 'abort', launch.id)}",
                )


def _unfinished_jobs(journal: Journal, worktree: Worktree) -> Iterator[JobRecord]:
    """Those that work in it, or start from its branch."""
    for run in runs.unfinished_and_recent(journal, 0):
        for job in runs.jobs(journal, run.id) if runs.is_newest(journal, run) else ():
            if job.state in ("done", "aborted") or not (defined := runs.definition(journal, job)):
                continue
            if worktree.branch in (defined.worktree, defined.base, defined.merge):
                its = registry.of(journal, job)
                if its and its.repository.git_dir == worktree.repository.git_dir:
                    yield job
            elif not defined.worktree and defined.cwd and registry.is_within(defined.cwd, worktree):
                yield job
