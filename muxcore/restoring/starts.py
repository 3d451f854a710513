"""Starts an agent again in its conversation, as a new launch that takes the place of the old.

The new launch `resumes` the old until an observer has seen it arrive (`agents/arrivals.py`). If it
ends before that, the old launch is as it was, and can be tried again.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from muxcore.agents import accounts
from muxcore.agents.activity import observe
from muxcore.context import Context
from muxcore.errors import BadInput, MuxcoreError, PaneGone, Refused, TimedOut
from muxcore.hints import hint
from muxcore.journal import launches, requests
from muxcore.launches import panes
from muxcore.launches.evidence import current, reconcile
from muxcore.launches.launcher import DEFAULT_TIMEOUT, Launcher, LaunchSpec, check_name_is_free
from muxcore.model.keys import key_for
from muxcore.model.options import LaunchOptions
from muxcore.model.records import LaunchRecord
from muxcore.model.resuming import CannotResume, NothingToResume
from muxcore.monitor import USUAL, Monitor
from muxcore.restoring import places
from muxcore.restoring.commands import Comeback
from muxcore.restoring.holders import holder_of
from muxcore.system.paths import runtime_dir

T = TypeVar("T")

_LEAVING = 10.0  # seconds for an agent to exit once its pane has gone
_LINGERING = 2.0  # seconds for the last of its processes to follow
_ARRIVING = 0.02  # seconds between looks at a starting agent, as a message may be waiting


class Wishes(NamedTuple):
    """What the caller of `restore` may choose."""

    env: Mapping[str, str] = {}
    backend: str | None = None
    timeout: float = DEFAULT_TIMEOUT


class NothingLost(Refused):
    """The launch never had a conversation that could go on."""


@contextlib.contextmanager
def refusing(launch: LaunchRecord, outcome: str) -> Iterator[None]:
    """Words a `CannotResume` for the user."""
    try:
        yield
    except CannotResume as cause:
        kind = NothingLost if isinstance(cause, NothingToResume) else Refused
        raise kind(f"{launch.label} {outcome}, as {cause}.") from None


def restore(context: Context, launch: LaunchRecord, wishes: Wishes) -> LaunchRecord:
    """The agent's live launch, once that is in its conversation or at a dialog."""
    while True:
        launch = settled(context, launch)
        if launch.is_live:
            if launch.origin:  # it has been restored already
                return _await_arrival(context, launch, wishes)
            raise Refused(f"{launch.label} is still {launch.state}, so it needs no restoring.")
        with refusing(launch, "cannot be woken" if launch.state == "asleep" else "is not restored"):
            launch, place = places.settle(context, launch)
            comeback = Comeback(context, launch, place)
            with _turn_of_conversation(context, launch):
                if started := _start(context, launch, comeback, wishes):
                    return _await_arrival(context, started, wishes)


def awake(context: Context, launch: LaunchRecord) -> LaunchRecord:
    """The launch that stands for this one, after waking it if it is asleep."""
    launch = current(context.journal, launch)
    if launch.stop_reason != "sleep":
        return launch
    launch = Monitor(context, launch.id).until_record(lambda record: not record.is_live)
    launch = current(context.journal, launch)
    return restore(context, launch, Wishes()) if launch.state == "asleep" else launch


def with_waking(context: Context, launch: LaunchRecord, send: Callable[[], T]) -> T:
    """Call `send` again if it fails because the agent was put to sleep before anything was typed.

    `send` must call `awake` for the launch to type at.
    """
    while True:
        slept = launches.count_sleeps(context.journal, launch)
        try:
            return send()
        except (Refused, BadInput, PaneGone):
            if context.deadline.over or launches.count_sleeps(context.journal, launch) == slept:
                raise


def settled(context: Context, launch: LaunchRecord) -> LaunchRecord:
    """An agent takes a moment to exit when its multiplexer is killed, or it is put to sleep."""

    def is_settled(record: LaunchRecord) -> bool:
        return record.state != "running" or (not record.stop_reason and has_pane)

    launch, has_pane = current(context.journal, launch), True
    with contextlib.suppress(MuxcoreError):
        has_pane = launch.state != "running" or panes.exists(context, launch)
    Monitor(context, launch.id).within(_LEAVING).until_record(is_settled)
    accounts.close_all(context, launches.line_of(context.journal, launch)[-1:])
    return current(context.journal, launch)


def _turn_of_conversation(
    context: Context, launch: LaunchRecord
) -> contextlib.AbstractContextManager[None]:
    """The lock is not in the state directory, since another may know the same conversation."""
    key = key_for("conversation", launch.conversation or launch.id)
    return requests.turn(runtime_dir(), key, context.deadline)


def _start(
    context: Context, old: LaunchRecord, comeback: Comeback, wishes: Wishes
) -> LaunchRecord | None:
    """None if another request has restored or aborted the old launch meanwhile."""
    journal = context.journal

    def is_unchanged() -> bool:
        now = launches.current(journal, old)
        return (now.id, now.state) == (old.id, old.state)

    current(journal, old)
    if not is_unchanged():
        return None
    argv, env = comeback.command(comeback.variables(wishes.env))
    lingering = context.deadline.within(_LINGERING)
    while holder := holder_of(context, old, comeback.agent):
        if lingering.over:
            raise CannotResume(f"{holder} its conversation open. End that, and try again")
        lingering.pause(2 * USUAL)
    if old.state == "asleep" and not old.pane_closed:  # whoever put it to sleep was killed
        with contextlib.suppress(MuxcoreError):
            panes.close(context, old)
    spec = LaunchSpec(
        argv,
        old.cwd,
        env,
        _options(comeback, old, wishes),
        name=old.name,
        timeout=wishes.timeout,
        close=old.close_on_success,
        agent=old.agent,
        resumes=old,
    )
    if namesake := old.name and launches.newest_named(journal, old.name):
        reconcile(journal, namesake.id)
    with Launcher(context, spec) as launcher:
        with journal.transaction(synced=True):
            if not is_unchanged():
                return None
            if old.state != "asleep":
                check_name_is_free(journal, old.name)
            launcher.record()
        return launcher.start()


def _options(comeback: Comeback, old: LaunchRecord, wishes: Wishes) -> LaunchOptions:
    options = {**comeback.recipe.options, "backend": old.backend}
    if options["place"] == "here":  # that terminal is its caller's again
        options["place"] = None
    if wishes.backend not in (None, options["backend"]):
        options.update(backend=wishes.backend, session=None)
    return LaunchOptions(**options)


def _await_arrival(context: Context, launch: LaunchRecord, wishes: Wishes) -> LaunchRecord:
    def is_over(record: LaunchRecord) -> bool:
        return not (record.is_live and record.resumes) or record.activity == "blocked"

    monitor = Monitor(context, launch.id).within(wishes.timeout)
    launch, look = monitor.until_seen(lambda seen: is_over(seen.launch), _ARRIVING)
    if not is_over(launch):
        cause = f": {look.hindrance()}" if look else "."
        raise TimedOut(
            f"{launch.label} has been started again, but is not yet in its conversation{cause}"
        )
    if launch.is_live or not launch.resumes:
        return launch
    raise MuxcoreError(_failure(context, observe(context, launch.id).launch))


def _failure(context: Context, ended: LaunchRecord) -> str:
    cause = ended.error or f"it was {ended.state}"
    if ended.state == "exited":
        said = accounts.last_words(context, ended).rstrip(".")
        cause = f"it exited with status {ended.exit_code}{said}"
    with contextlib.suppress(MuxcoreError):
        panes.close(context, ended)
    return (
        f"{ended.name or ended.resumes} did not come back, as {cause}. "
        f"Look at {hint('logs', ended.id)}."
    )
