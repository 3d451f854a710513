"""A real Temporal server on loopback, and real workers, each with a home of its own."""

import json
import os
import subprocess

import pytest
from support.fleet import LocalFleet
from support.harness import MUXCORE, PATIENCE

from muxcore.testing import require, wait_until

# Both run in the plan's directory, which all hosts share, and note which host they are on.
NOTE = 'echo "$1 ${HOME##*/}" >> noted; echo "output of $1"'
PAUSE = 'note "$1"; echo $$ > "pid-$1-${HOME##*/}"; until [ -e "go-$1" ]; do sleep 0.1; done'


class Rig(LocalFleet):
    def cli(self, *words):
        done = self._run([*words, "--temporal", self.address], os.environ)
        assert "Traceback" not in done.stderr
        return done

    def on_host(self, name, *words):
        return self._run(words, self.environment(name))

    def _run(self, words, env):
        options = {"capture_output": True, "text": True, "timeout": 4 * PATIENCE}
        return subprocess.run([*MUXCORE, *words], env=env, cwd=self.sandbox.home, **options)

    def json(self, *words):
        return json.loads(self.cli(*words, "--json").stdout)

    @property
    def client(self):
        from muxcore.temporal import Fleet

        return Fleet(self.address)

    def jobs(self):
        run = self.client.get(self.sandbox.home / "plan.toml")
        return {job.name: job for job in run.status().jobs}

    def await_state(self, name, state):
        wait_until(lambda: self.jobs()[name].state == state, f"job {name} to be {state}")
        return self.jobs()[name]

    def noted(self):
        """Each step that has started, with its host."""
        return [tuple(line.split()) for line in self.sandbox.read("noted").splitlines()]

    def await_noted(self, step):
        found = wait_until(lambda: [h for s, h in self.noted() if s == step], f"{step} to start")
        return found[-1]

    def pid(self, step, host):
        return int(wait_until(lambda: self.sandbox.read(f"pid-{step}-{host}"), "its pid"))

    def release(self, step):
        self.sandbox.write(f"go-{step}", "")

    def kill(self, name):
        self.workers[name].kill()
        self.workers[name].wait()


@pytest.fixture
def fleet(harness, request):
    """Its parameter, if it has one, is a list of the server's settings."""
    require("temporal")
    harness.sandbox.script("note", NOTE)
    harness.sandbox.script("pause", PAUSE)
    rig = Rig(harness.sandbox, getattr(request, "param", ()))
    rig.start_server()
    yield rig
    for name in rig.workers:
        print(f"--- {name}\n{rig.printed(name)}")
    assert not [name for name in rig.workers if "Traceback" in rig.printed(name)]
