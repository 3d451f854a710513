"""Carries out a job's merge for its worker, one action of `model/merges.py` at a time.

The candidate commit is in the journal before the target is touched. So after any crash, the target
itself tells whether the merge has happened.
"""

import contextlib
import time

from muxcore.agents import accounts
from muxcore.agents.activity import observe
from muxcore.context import Context
from muxcore.errors import BadInput, StorageError, TimedOut
from muxcore.journal import launches, messages, runs, writer
from muxcore.model import endings, merges, recovery
from muxcore.model.conversations import brief
from muxcore.model.keys import digest
from muxcore.model.records import JobRecord, LaunchRecord, Outcome
from muxcore.runs import results
from muxcore.runs.lease import DrivenRun
from muxcore.runs.steps import CurrentStep, agent_of, as_typed
from muxcore.worktrees import changes, leavings, registry, targets
from muxcore.worktrees.making import some
from muxcore.worktrees.merging import Fault, Merge
from muxcore.worktrees.notes import Period, Worktree

# Seconds for which the target's checkout is tried again, as a person may be in mid-command there.
_PATIENCE, _PATIENCE_WITH_LOCKS = 2.0, 30.0
_NEXT_TRY = 0.2
_LONGEST_SUBJECT = 72


class Merger:
    """Its methods raise `BadInput` for what only a person can mend."""

    def __init__(self, driven: DrivenRun, worktree: Worktree) -> None:
        self._driven, self._journal, self._worktree = driven, driven.journal, worktree
        self._deadline = driven.control.deadline
        self._turn: contextlib.ExitStack | None = None
        self._blocked_since: float | None = None

    def take_turn(self, job: JobRecord) -> bool:
        """Take the target's lock, which all runs and state directories share, and keep it."""
        if self._turn is None:
            name, turn = f"target-{digest(job.merge.target)}", contextlib.ExitStack()
            with contextlib.suppress(TimedOut):
                turn.enter_context(self._worktree.repository.locked(name, self._deadline.within(0)))
                self._turn = turn
        return self._turn is not None

    def give_up_turn(self) -> None:
        if self._turn:
            self._turn.close()

    def next_action(self, current: CurrentStep) -> merges.Action:
        job, repository, merge = current.job, self._worktree.repository, current.job.merge
        if (tip := repository.tip(merge.target)) is None:
            raise BadInput(f"there is no branch {merge.target}")
        candidate = merge.candidate if tip != merge.tip else None
        has_landed = bool(candidate and repository.git.is_ancestor(candidate, tip))
        has_mail = messages.next_waiting(self._journal, job.ref) is not None
        return merges.next_action(
            job, current.definition, tip, has_landed=has_landed, has_mail=has_mail
        )

    def take(self, action: merges.Action, current: CurrentStep) -> bool:
        """True if all that is left of the action is to launch the current step's `verify`."""
        job, definition = current.job, current.definition
        match action:
            case "finish":
                self._finish(current, job.merge.candidate)
            case "withdraw":
                self._save(job, merges.withdrawn(job))
            case "listen":
                self._save(job, merges.sent_back(job, definition))
            case "prepare":
                with self._worktree.at_work():
                    self._prepare(current)
            case "check" if (moved := merges.at_check(job, definition)) != job:
                self._save(job, moved)
            case "check":
                self._check_is_undisturbed(job)
                return True
            case "land":
                self._land(current)
        return False

    def _prepare(self, current: CurrentStep) -> None:
        """Begin a round: commit the work, bring the target's tip in, and make the candidate."""
        job, repository, merge = current.job, self._worktree.repository, self._merge(current.job)
        tip, message = repository.tip(job.merge.target) or "", _message(current)
        try:
            if job.merge.is_bringing:
                merge.update_submodules()
            head = work = merge.commit_work(tip, message)
            if (fork := repository.git("merge-base", tip, work)) not in (tip, work):
                bringing = merges.noted(job, is_bringing=True)._replace(state="running")
                if not self._save(job, bringing):
                    return
                job = bringing
                merge.bring_in(tip, fork)
                merge.update_submodules()
                head = merge.commit_work(tip, message)
            candidate = None if fork == work else merge.make_candidate(tip, work, head)
        except Fault as fault:
            self._report(job, fault.cause)
            after = merges.after_fault(job, current.definition, fault.cause, fault.advice)
            if after.state == "parked":
                after = after._replace(reason=f"{after.reason}. See {self._worktree.path}")
            self._save(job, after)
            return
        after = merges.in_round(job, current.definition, tip, head, candidate)
        if self._save(job, after) and after.has_work and candidate is None:
            self._finish(current._replace(job=after), None)

    def _land(self, current: CurrentStep) -> None:
        job, merge, now = current.job, current.job.merge, self._deadline.clock.now()
        assert merge.tip
        assert merge.candidate
        if merge.passed:
            self._check_is_undisturbed(job)
        if not self._save(job, job):  # a last look for an abort, or for another driver
            return
        why = f"muxcore: merge {self._worktree.branch}"
        try:
            repository = self._worktree.repository
            has_moved = targets.move(repository, merge.target, merge.tip, merge.candidate, why)
        except targets.Obstacle as obstacle:
            self._blocked_since = self._blocked_since or now
            patience = _PATIENCE_WITH_LOCKS if isinstance(obstacle, targets.Locked) else _PATIENCE
            if now - self._blocked_since > patience:
                raise
            self._deadline.pause(_NEXT_TRY)
            return
        if has_moved:
            self._finish(current, merge.candidate)

    def _finish(self, current: CurrentStep, commit: str | None) -> None:
        job, journal, remark = current.job, self._journal, None
        try:
            remark = leavings.remark(self._worktree)
            if commit and job.merge.head:
                self._merge(job).settle(job.merge.head, commit)
        except (BadInput, StorageError) as error:  # the work has landed all the same
            self._report(job, f"could not update its own branch: {error}")
        with journal.transaction(synced=True):
            job = journal.reread(job) or job
            if not job.has_work:  # an abort came too late to stop it
                writer.change(journal, job, merged=commit or job.merged)
                return
            has_mail = messages.next_waiting(journal, job.ref) is not None
            after = merges.finished(job, current.definition, commit, has_mail=has_mail)
            if remark and after.state == "done":
                after = after._replace(reason="; ".join(filter(None, (remark, after.reason))))
            writer.replace(journal, job, after)
        if commit:
            self._report(job, f"moved {job.merge.target} to {commit[:10]}")
        if after.reason:
            self._report(job, after.reason)

    def _check_is_undisturbed(self, job: JobRecord) -> None:
        if names := self._merge(job).strays_from(job.merge.head or ""):
            raise BadInput(f"its worktree changed while it was being checked: {some(names)}")

    def _merge(self, job: JobRecord) -> Merge:
        return Merge(self._worktree, job.merge.target, job.merge.squash)

    def _save(self, job: JobRecord, after: JobRecord) -> bool:
        self._blocked_since = self._blocked_since if after.merging == job.merging else None
        with self._journal.transaction(synced=True):
            return writer.replace(self._journal, job, after)

    def _report(self, job: JobRecord, text: str) -> None:
        self._driven.context.report(f"{job.name} (merge): {text}")


def after_check(
    current: CurrentStep, job: JobRecord, launch: LaunchRecord, outcome: Outcome
) -> JobRecord:
    """For a check of the merge that has succeeded or failed."""
    if outcome == "succeeded":
        return merges.after_pass(job)
    command = brief(as_typed(current.step.verify or ()))
    cause = f"failed the check `{command}`, which {recovery.failure_of('command', launch)}"
    if launch.started_at is None:
        return merges.parked(job, current.definition, cause)
    advice = f"This directory now has the latest {job.merge.target} too. Make the check pass."
    return merges.after_fault(job, current.definition, cause, advice, launch.id)


def after_step(context: Context, current: CurrentStep) -> JobRecord:
    """The job once its step is complete. By its end, its agent must have left some work."""
    job, definition, worktree = current.job, current.definition, current.worktree
    after = merges.after_step(job, definition, time.time())
    if not worktree or job.merging or not merges.is_at_last_step(job, definition):
        return after
    agents = [agent_of(context.plugins, step) for step in definition.steps]
    position = merges.author(definition.steps, agents) if definition.changes else None
    try:
        if job.merged:  # and has been sent back since
            is_behind = not (after.has_work or changes.is_untouched(worktree))
            behind = after._replace(merged=None, reason="its latest work is not merged")
            return behind if is_behind else after
        if position is None or not changes.is_untouched(worktree):
            return after
    except BadInput as error:
        return recovery.paused(job, current.step, f"left an unreadable worktree: {error}")
    said = results.said_in(context, job, definition.steps[position].name)
    return merges.unchanged(job, definition, position, endings.no_change(*said))


def before_check(current: CurrentStep) -> JobRecord:
    """The job, with a note of what its worktree holds, if that is going to be merged."""
    job, worktree = current.job, current.worktree
    if worktree is None or not (job.merging or current.definition.merge):
        return job
    if job.phase == "merge":  # the worktree has just been compared with that commit
        return job._replace(before_check=job.merge.head)
    tree = changes.snapshot(worktree.repository.git.at(worktree.path), skip_faults=True)
    return job._replace(before_check=tree)


def tidy_after_check(context: Context, current: CurrentStep) -> None:
    """Set aside what the job's last check has written in its worktree."""
    job, worktree, journal = current.job, current.worktree, context.journal
    checks = [each for each in runs.attempts(journal, job) if each.kind == "verify"]
    check = launches.find(journal, checks[-1].launch) if checks else None
    if not (check and job.before_check and worktree and worktree.exists):
        return
    if _has_agent_at_work(context, worktree, check.created_at):
        return  # the files may be that agent's
    period = Period(check.created_at, check.ended_at or time.time())
    if leavings.set_aside(worktree, job.before_check, period):
        context.report(f"{job.name}: {leavings.remark(worktree)}")


def _has_agent_at_work(context: Context, worktree: Worktree, since: float) -> bool:
    journal = context.journal
    for launch in launches.live(journal):
        if registry.is_within(launch.cwd, worktree):
            launch = observe(context, launch.id).launch
            moved_at = accounts.reading_of(journal, launch).fold.moved_at or 0
            if launch.activity == "working" or moved_at > since:
                return True
    return False


def _message(current: CurrentStep) -> str:
    """For the commit of what the job has left uncommitted."""
    steps, name = current.definition.steps, current.job.name
    position = merges.author(steps, [step.prompt for step in steps])
    prompt = "" if position is None else (steps[position].prompt or "").strip()
    subject = brief(prompt.partition("\n")[0], _LONGEST_SUBJECT) or f"Work on {name}"
    return f"{subject}\n\nmuxcore committed this for the job {name}.\n"
