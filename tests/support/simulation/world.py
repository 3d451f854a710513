"""The real muxcore among stand-ins. Where it can, `World` has the methods of the real harness."""

import contextlib
import os
import sys
import types
from collections import defaultdict

import pytest
from support.plans import job, toml
from support.simulation.agent import RobotPlugin, robot
from support.simulation.machine import Machine
from support.simulation.panes import MemoryBackend
from support.simulation.programs import PROGRAMS

import muxcore
from muxcore.agent_protocol import AgentSpec
from muxcore.entries import Prompt
from muxcore.runs import admission
from muxcore.system import entry_points
from muxcore.testing import wait_until

PLUGIN = "muxcore_simulated"
ENTRY_POINTS = {  # the only ones, so no real backend or agent plugin can be loaded
    entry_points.EntryPoint("muxcore", "memory", PLUGIN),
    entry_points.EntryPoint("muxcore.agents", "robot", PLUGIN),
}


class World:
    def __init__(self, home):
        self.home, self.state_dir, self.path = home, home / "state", str(home / "plan.toml")
        self.machine = Machine()
        self.clock = self.machine.clock
        self.client = self._new_client()  # of the test's own process
        self.programs = {**PROGRAMS, "robot": robot}
        self.startup = ""  # what each new shell runs before its first prompt
        self.pauses = set()  # where runners wait for as long as it is in here: claim, fork, exec
        self.replies = []  # the robot's script
        self.released = {}
        # What has happened:
        self.log = []  # the names that `log` and `hold` were given
        self.heard = []  # the texts that reached a program or the robot
        self.approvals = []  # the keys that reached a dialog of the robot
        self.strays = []  # the lines that a shell got, other than a runner's
        self.held = {}  # for each name, the newest process of `hold`
        self.printed = []  # the progress of drivers
        self.transcripts = {}

    # For the stand-ins

    def execute(self, process, argv):
        return int(self.programs[argv[0]](self, process, *argv[1:]) or 0)

    def pass_point(self, name):
        self.clock.wait(lambda: name not in self.pauses)

    def install(self, patch):
        self.machine.install(patch)
        patch.setattr(admission, "detach", lambda *_, **__: None)  # as if that driver died at once
        plugin = types.ModuleType(PLUGIN)
        backend = muxcore.BackendSpec("memory", 1, lambda: MemoryBackend(self))
        agent = AgentSpec("robot", 1, lambda: RobotPlugin(self), "robot")
        plugin.muxcore_backend = muxcore.hookimpl(lambda: backend)
        plugin.muxcore_agent = muxcore.hookimpl(lambda: agent)
        patch.setitem(sys.modules, PLUGIN, plugin)
        patch.setattr(entry_points, "read", lambda: ENTRY_POINTS)

    # Processes

    def start(self, work):
        """Run `work(client)` in another process, as another muxcore command would."""
        return self.machine.spawn(["muxcore"], lambda _: work(self._new_client()))

    def sleep(self, seconds):
        self.clock.sleep(seconds)

    def release(self, name, status=0):
        self.released[name] = status

    def find(self, program):
        """The newest living process of that program, once there is one."""

        def found():
            return [each for each in self.machine.living() if each.argv[0] == program]

        return wait_until(found, f"{program} to start")[-1]

    def terminals(self):
        """Those of the open panes, oldest first."""
        return [each for each in self.machine.terminals.values() if each.shell.is_alive]

    def _new_client(self):
        return muxcore.Client(self.state_dir, clock=self.clock)

    # Runs

    def plan(self, *jobs, file="plan.toml", **keys):
        lines = [f"{key} = {toml(value)}\n" for key, value in {**keys, "job": jobs}.items()]
        self.path = str(self.home / file)
        (self.home / file).write_text("".join(lines))
        return self.path

    def start_driver(self, **options):
        """A process that runs or resumes the newest plan. Its result is the run's state."""
        path, progress = self.path, self.printed.append
        return self.start(lambda client: client.run(path, progress=progress, **options).state)

    def drive(self, *, until, **options):
        driver = self.start_driver(**options)
        self.await_step(until)
        return driver

    def crash_in(self, name):
        """Leave the step running with no driver."""
        self.drive(until=name).kill()

    def drive_job(self, *steps):
        """Start `self.driver` on one job, and return the job once its first command has started."""
        named = [{"name": f"step-{number}", **keys} for number, keys in enumerate(steps, 1)]
        self.plan(job("job", *named))
        self.driver = self.start_driver()
        wait_until(lambda: any("started as" in line for line in self.printed), "the first command")
        return self.run().job("job")

    def await_step(self, name, times=1):
        wait_until(lambda: self.log.count(name) >= times, f"step {name} to start")
        self.sleep(0.1)  # for its driver to see the start

    def run(self):
        return self.client.get(self.path)

    def status(self):
        return self.run().status()

    def conversations(self):
        """The prompts of each of the robot's conversations."""
        records = self.transcripts.values()
        found = ([entry.text for entry in each if isinstance(entry, Prompt)] for each in records)
        return list(filter(None, found))

    # Events

    def histories(self):
        """The states that each launch, message, job and run has had, keyed by its noun and id."""
        found = defaultdict(list)
        for event in self.client.events():
            noun, _, state = event.type.partition(".")
            found[noun, event.message or event.ref].append(state)
        return found

    def messages(self):
        """The state of each message, oldest first."""
        return [states[-1] for (noun, _), states in self.histories().items() if noun == "message"]


@contextlib.contextmanager
def entered_world(home):
    home.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("MUXCORE_", "XDG_"))]:
            patch.delenv(name)
        for name in ("HOME", "PATH", "XDG_RUNTIME_DIR"):
            patch.setenv(name, str(home))
        patch.setenv("MUXCORE_STATE_DIR", str(home / "state"))
        patch.chdir(home)
        world = World(home)
        world.install(patch)
        try:
            yield world
        finally:
            world.machine.end()
    assert not world.strays, "a shell got a line that was not meant for it"


@pytest.fixture
def world(tmp_path):
    with entered_world(tmp_path / "home") as entered:
        yield entered
