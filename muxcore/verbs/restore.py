import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Annotated

from muxcore.context import Context
from muxcore.errors import MuxcoreError, TimedOut
from muxcore.journal import launches, requests
from muxcore.launches.evidence import status_of
from muxcore.launches.launcher import DEFAULT_TIMEOUT
from muxcore.model.documents import Changed, LaunchStatus, Left
from muxcore.model.keys import key_for
from muxcore.model.options import Duration, Option, seconds
from muxcore.model.records import LaunchRecord
from muxcore.restoring import places, starts
from muxcore.threads import side_by_side
from muxcore.verbs import refs
from muxcore.verbs.request import REFS, Key, Request

_AT_ONCE = 3  # an agent that starts takes a whole core, and hundreds of megabytes


class Restore(Request[Changed]):
    """Bring lost or ended agents back, in their conversations.

    Each starts under its name, with its own wrapper and flags, and is sent no prompt. With no
    `refs`, it takes those that were lost.
    """

    verb = "restore"
    task = "start and stop"
    examples = ("", "fix --env API_KEY")
    tool = """Start lost or ended agents again, each in its conversation and with no prompt. With no
    `ref`, all that were lost."""

    refs: Annotated[Sequence[str] | None, REFS] = None
    _: KW_ONLY
    env: Annotated[
        Mapping[str, str] | None,
        Option("a value for the launch's own --env (default: yours)", "K[=V]"),
    ] = None
    backend: Annotated[
        str | None, Option("the multiplexer (default: the launch's own)", "B", for_models=False)
    ] = None
    timeout: Annotated[Duration, Option("how long each may take to come back (60s)", "T")] = (
        DEFAULT_TIMEOUT
    )
    key: Key = None

    def perform(self, context: Context) -> Changed:
        wishes = starts.Wishes(self.env or {}, self.backend, seconds(self.timeout, "timeout"))
        key = key_for(self.verb, self.key, refs=self.refs, backend=self.backend)

        def restore_all() -> Changed:
            found = _lost(context) if self.refs is None else named(context, self.refs)
            excused = (starts.NothingLost,) if self.refs is None else ()
            return for_each(
                context, found, lambda each: starts.restore(context, each, wishes), excused
            )

        return requests.once(context.journal, key, context.deadline, Changed, restore_all)


def named(context: Context, names: Sequence[str]) -> list[LaunchRecord]:
    found = (refs.one_launch(context.journal, name) for name in names)
    return list({launch.id: launch for launch in found}.values())


def for_each(
    context: Context,
    found: Sequence[LaunchRecord],
    work: Callable[[LaunchRecord], LaunchRecord],
    excused: tuple[type[MuxcoreError], ...],
) -> Changed:
    """A few at a time. One failure stops no other, and is raised if the launch was the only one."""
    slots = threading.Semaphore(_AT_ONCE)

    def attempt(launch: LaunchRecord) -> LaunchStatus | MuxcoreError:
        context.deadline.until(lambda: slots.acquire(blocking=False), every=0.02)
        try:
            if context.deadline.over:
                raise TimedOut(f"{launch.label} was left alone, as the request was cancelled.")
            return status_of(context.journal, work(launch))
        except MuxcoreError as error:
            return error
        finally:
            slots.release()

    outcomes = side_by_side(attempt, found)
    failed = {
        launch: outcome
        for launch, outcome in zip(found, outcomes, strict=True)
        if isinstance(outcome, MuxcoreError)
    }
    errors = [error for error in failed.values() if not isinstance(error, excused)]
    if errors and len(found) == 1:
        raise errors[0]
    return Changed(
        tuple(each for each in outcomes if isinstance(each, LaunchStatus)),
        tuple(Left(launch.id, launch.name, str(error)) for launch, error in failed.items()),
        "\n".join(map(str, errors)) or None,
        max((error.exit_status for error in errors), default=0),
    )


def _lost(context: Context) -> list[LaunchRecord]:
    """Of several that had one name or one conversation, the newest."""
    journal = context.journal
    side_by_side(lambda each: starts.settled(context, each), launches.agents(journal, "running"))
    # All of them first, as an agent that starts may clear away what others have left behind.
    found = [places.settle(context, each)[0] for each in launches.agents(journal, "lost")]
    newest = {launch.conversation or launch.id: launch for launch in found}

    def keeps_name(launch: LaunchRecord) -> bool:
        namesake = launch.name and launches.newest_named(journal, launch.name)
        return not namesake or namesake.first_id == launch.first_id

    return list(filter(keeps_name, newest.values()))
