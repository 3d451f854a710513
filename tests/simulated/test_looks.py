"""`inspect` changes nothing, `reconcile` acts, and the monitor waits on the context's clock."""

import pytest

from muxcore.context import Context
from muxcore.journal import Journal, launches
from muxcore.launches.evidence import ask_to_stop, inspect, reconcile
from muxcore.launches.folder import LaunchFolder
from muxcore.monitor import Monitor
from muxcore.plugins import Plugins
from muxcore.system.deadline import Deadline


@pytest.fixture
def context(world):
    return Context(Journal(world.state_dir), Plugins(), Deadline(clock=world.clock))


def inspected(context, launch_id):
    folder = LaunchFolder(context.journal.root, launch_id)
    return inspect(folder, launches.find(context.journal, launch_id))


def test_only_reconcile_ends_a_command_that_was_asked_to_stop(world, context):
    launch = world.client.launch(["hold", "a"])
    command = world.find("hold")
    ask_to_stop(context.journal, launch.id, "abort")
    assert (inspected(context, launch.id).state, command.is_alive) == ("running", True)
    reconcile(context.journal, launch.id)
    assert not command.is_alive


def test_only_reconcile_revokes_the_launch_of_a_dead_launcher(world, context):
    world.pauses.add("claim")
    launcher = world.start(lambda client: client.launch(["hold", "a"]))
    world.find("runner")
    launcher.kill()
    [record] = launches.live(context.journal)
    folder = LaunchFolder(context.journal.root, record.id)
    assert (inspected(context, record.id).state, folder.claim()) == ("pending", "open")
    assert (reconcile(context.journal, record.id).state, folder.claim()) == ("failed", "revoked")


def test_a_monitor_ends_at_its_limit_with_the_last_sighting(world, context):
    launch = world.client.launch(["hold", "a"])
    monitor, began = Monitor(context.within(2), launch.id), world.clock.now()
    sighting = monitor.within(30).until_seen(lambda seen: seen.look)
    assert (sighting.launch.state, sighting.look) == ("running", None)
    assert world.clock.now() - began == pytest.approx(2, abs=0.1)

    world.release("a", 7)
    assert monitor.regardless(5).until_record(lambda record: not record.is_live).exit_code == 7
