"""Each step runs once, whatever dies, and a host that stays away holds up only its own jobs."""

import contextlib
import os
import random
import select
import signal
import socket
import threading

import pytest
from support.fleet_plans import noting, pausing, simple
from support.harness import FULL, PATIENCE, await_end
from support.plans import job, step

from muxcore.testing import wait_until

JOBS = 60 if FULL else 12
HOSTS = ("a", "b", "c")


@pytest.mark.parametrize("seed", range(3 if FULL else 1))
def test_every_step_runs_once_while_workers_submitter_and_server_are_killed(fleet, harness, seed):
    chance = random.Random(seed)
    names = [f"j{number}" for number in range(JOBS)]
    needs = {name: chance.sample(names[:n], min(n, n % 2)) for n, name in enumerate(names)}
    steps = {name: [f"{name}-{number}" for number in (1, 2)] for name in names}
    plan = harness.plan(
        *(
            job(n, *(step(s, f"note {s}; sleep 0.3") for s in steps[n]), needs=needs[n])
            for n in names
        ),
        parallel=6,
    )
    victims = [*HOSTS, "submitter", "server"] * (JOBS // 12)
    chance.shuffle(victims)
    moments = sorted(chance.sample(range(1, 2 * JOBS - 4), len(victims)))
    for name in HOSTS:
        fleet.start_worker(name, "--slots", "2", wait=False)
    submitter = harness.start("run", plan, "--temporal", fleet.address)
    for moment, victim in zip(moments, victims, strict=True):
        wait_until(lambda n=moment: len(fleet.noted()) >= n, f"start {moment}", 3 * PATIENCE)
        if victim == "submitter":
            submitter.kill()
            submitter = harness.start("run", plan, "--temporal", fleet.address)
        elif victim == "server":
            fleet.server.kill()
            fleet.server.wait()
            fleet.start_server()
        else:
            fleet.kill(victim)
            fleet.start_worker(victim, "--slots", "2")
    if submitter.wait(5 * PATIENCE) == 69:  # it had not yet found the run when the server died
        submitter = harness.start("run", plan, "--temporal", fleet.address)
    assert submitter.wait(5 * PATIENCE) == 0, harness.printed()

    order, hosts = [each for each, _ in fleet.noted()], dict(fleet.noted())
    assert sorted(order) == sorted(each for pair in steps.values() for each in pair)
    for name, status in fleet.jobs().items():
        first, second = steps[name]
        assert hosts[first] == hosts[second] == status.host
        assert all(order.index(steps[need][1]) < order.index(first) for need in needs[name])


class Cable:
    """Carries TCP to the server. While it is cut, it passes nothing and says nothing."""

    def __init__(self, port):
        self._port, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.whole = threading.Event()
        self.whole.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.whole.set()
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while near := self._listener.accept()[0]:
                threading.Thread(target=self._carry, args=[near], daemon=True).start()

    def _carry(self, near):
        server = ("127.0.0.1", self._port)
        with near, contextlib.suppress(OSError), socket.create_connection(server) as far:
            while data := (end := select.select([near, far], [], [])[0][0]).recv(65536):
                self.whole.wait()
                (far if end is near else near).sendall(data)


@pytest.mark.sample("cut off")
@pytest.mark.parametrize("fault", ["killed", "paused", "cut off"])
def test_a_host_that_stays_away_parks_its_own_jobs_and_starts_nothing_of_one_that_moved(
    fleet, harness, request, fault
):
    os.environ["MUXCORE_PARK_AFTER"] = "9s"
    request.addfinalizer((cable := Cable(fleet.port)).close)
    fleet.start_worker("a", "--slots", "3", address=cable.address)
    plan = harness.plan(
        job("between", pausing("between"), noting("between-end")),
        job("within", pausing("within"), noting("within-end")),
        job("stays", pausing("stays"), noting("stays-end")),
        simple("other", queue="b"),
        parallel=4,
    )
    fleet.cli("run", plan, "--detach")
    pids = {name: fleet.pid(name, "a") for name in ("between", "within", "stays")}
    fleet.start_worker("b", "--queue", "b")
    leave, come_back = {
        "killed": (lambda: fleet.kill("a"), lambda: fleet.start_worker("a")),
        "paused": (
            lambda: fleet.workers["a"].send_signal(signal.SIGSTOP),
            lambda: fleet.workers["a"].send_signal(signal.SIGCONT),
        ),
        "cut off": (cable.whole.clear, cable.whole.set),
    }[fault]
    leave()

    done = fleet.cli("wait", plan)
    assert (done.returncode, "3 parked, 1 done" in done.stdout) == (1, True), done
    assert "its host a has not answered" in done.stdout
    fleet.start_worker("c")
    for name in ("between", "within"):
        assert fleet.cli("retry", f"{plan}:{name}").returncode == 0
        fleet.pid(name, "c")
    fleet.release("between")  # so that host a, too, is ready for that job's next step
    fleet.release("stays")
    await_end(pids["between"], pids["stays"])
    fleet.await_state("between", "done")
    if fault == "killed":
        fleet.on_host("a", "resume")  # as its boot script would
    assert fleet.jobs()["stays"].state == "parked"

    come_back()
    await_end(pids["within"])
    fleet.release("within")
    fleet.await_state("stays", "done")
    assert fleet.cli("wait", plan).returncode == 0
    ends = sorted(each for each in fleet.noted() if each[0].endswith("-end"))
    assert ends == [("between-end", "c"), ("stays-end", "a"), ("within-end", "c")]
    assert len(fleet.noted()) == 9
