"""The writer and its events, under random operations and crashes. No command really runs."""

import contextlib
import itertools
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import muxcore
from muxcore.context import Context
from muxcore.journal import Journal, events, launches, messages, new_id, runs, writer
from muxcore.launches.folder import LaunchFolder
from muxcore.model import transitions
from muxcore.model.plans import JobDefinition, Plan, Step
from muxcore.model.records import LaunchRecord
from muxcore.plugins import Plugins
from muxcore.runs.admission import Change, admit
from muxcore.runs.edits import apply_plan
from muxcore.system.deadline import Deadline
from muxcore.system.processes import kernel

PLUGINS = Plugins()


class Crash(BaseException):
    pass


class World:
    """Each method is an operation. Files stand in for a runner, and no driver stays alive."""

    def __init__(self, root):
        self.client, self.journal = muxcore.Client(root), Journal(root)
        self.journal.open()

    def launch(self, pick):
        folder = LaunchFolder(self.journal.root, new_id())
        folder.path.mkdir(parents=True)
        ran = f"process 4194305/0.0\nstarted 1.0\nexited {pick} 2.0\n"
        (folder / "events").write_text(["", "failed no\n", ran, ran][pick % 4])
        facts = ("pending", "pty", "true", "/", kernel.boot_id(), 0, 0)
        writer.add(self.journal, LaunchRecord(folder.id, None, *facts))

    def drive(self, pick):
        step = Step("s", ("true",), continue_with=("true",))
        jobs = {name: JobDefinition(name, "/", {}, (), (step,)) for name in "abc"[: pick % 3 + 1]}
        context = Context(self.journal, PLUGINS, Deadline())
        plan = Plan(f"/plan{pick % 2}", 1, "pty", jobs)
        change = Change(plan.path, lambda run: apply_plan(self.journal, run, plan), "pty")
        run = admit(context, change, fresh=pick > 6)
        job = runs.jobs(self.journal, run.id)[0]
        if job.has_work and run.state == "running":
            writer.change(self.journal, job, state="parked" if pick % 2 else "running")

    def abort(self, pick):
        self._one_of(pick, lambda handle: handle.abort())

    def send(self, pick):
        self._one_of(pick, lambda handle: isinstance(handle, muxcore.Job) and handle.send("hello"))

    def look(self, pick):
        self.client.index()

    def prune(self, pick):
        self.client.prune()

    def _one_of(self, pick, act):
        found = runs.unfinished_and_recent(self.journal, -1)
        refs = [job.ref for run in found for job in runs.jobs(self.journal, run.id)]
        refs += [each.id for each in (*found, *launches.live(self.journal))]
        if refs:
            with contextlib.suppress(muxcore.Refused):
                act(self.client.get(refs[pick % len(refs)]))

    def states(self):
        index = self.client.index(all=True)
        found = {("launch", each.id): each.state for each in index.launches}
        for run in index.runs:
            found["run", run.id] = run.state
            for job in run.jobs:
                found["job", f"{run.id}:{job.name}"] = job.state
                found |= {("message", each.id): each.state for each in job.messages}
        return found


@contextlib.contextmanager
def crashing_at_write(number):
    counter, query = itertools.count(), Journal.query

    def counted(journal, sql, *values):
        if sql.startswith(("INSERT", "UPDATE", "DELETE", "COMMIT")) and next(counter) == number:
            raise Crash
        return query(journal, sql, *values)

    with mock.patch.object(Journal, "query", counted), contextlib.suppress(Crash):
        yield


OPERATIONS = st.sampled_from(["launch", "drive", "drive", "abort", "send", "look", "prune"])
STEPS = st.tuples(OPERATIONS, st.integers(0, 8), st.none() | st.integers(0, 12))


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(STEPS, min_size=5, max_size=20))
def test_numbers_only_go_up_and_each_last_event_agrees_with_the_status(steps):
    with tempfile.TemporaryDirectory() as root:
        world, history = World(Path(root)), {}

        def read_history():
            newest = max(history, default=0)
            for event in events.after(world.journal, 0):
                assert event == history.get(event.seq) or event.seq > newest
                history[event.seq] = event

        for operation, pick, crash in steps:
            with crashing_at_write(crash):
                getattr(world, operation)(pick)
            read_history()
        states = world.states()
        read_history()
        last = {(e.type.split(".")[0], e.message or e.ref): e.type for e in history.values()}
        assert {key: last[key].split(".")[1] for key in states} == states


def test_a_change_that_the_tables_do_not_allow_is_refused_whole(tmp_path):
    world = World(tmp_path)
    world.launch(2)
    world.look(0)
    [ended] = launches.live_and_recent(world.journal, 1)
    with pytest.raises(muxcore.MuxcoreError, match=r"from exited to running.*a bug in muxcore"):
        writer.change(world.journal, ended, state="running", sends=9)
    assert world.journal.reread(ended) == ended
    types = [event.type for event in events.after(world.journal, 0)]
    assert types == ["launch.pending", "launch.running", "launch.exited"]


def test_no_event_holds_a_messages_text(tmp_path):
    world = World(tmp_path)
    world.drive(0)
    world.send(0)
    *_, event = events.after(world.journal, 0)
    assert messages.find(world.journal, event.message).text == "hello"
    assert "hello" not in repr(event)


@pytest.mark.parametrize("noun", transitions.TRANSITIONS)
def test_each_table_reaches_all_the_states_of_its_kind(noun):
    states = getattr(transitions, f"{noun.title()}State").__args__
    assert set().union(*transitions.TRANSITIONS[noun].values()) == set(states)
