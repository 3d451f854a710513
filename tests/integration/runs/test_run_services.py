"""Services, and the jobs that need them."""

import os
import socket

import psutil
import pytest
from support.harness import PATIENCE, is_alive
from support.plans import held, history, job, states, step

import muxcore
from muxcore.testing import wait_until

# It listens once ~/listen exists, and ends when a client says "stop".
SERVER = """
import os, socket, sys, time
os.system("log starting")
while not os.path.exists("listen"):
    time.sleep(0.02)
os.system("log listening")
with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as server:
    print("up on", sys.argv[1], end="", flush=True)
    open("up", "w").close()
    while server.accept()[0].recv(4) != b"stop":
        pass
"""
CLIENT = """
import socket, sys
socket.create_connection(("127.0.0.1", sys.argv[1])).send(sys.argv[2].encode())
"""


@pytest.fixture
def port(harness):
    harness.sandbox.python_script("server", SERVER)
    harness.sandbox.python_script("client", CLIENT)
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def serving(port, ready=None, **keys):
    return job("db", step("serve", ["server", str(port)], ready=ready or {"port": port}, **keys))


def using(port, then="log client"):
    return job("app", step("use", f"client {port} hi && {then}"), needs=["db"])


@pytest.mark.parametrize(
    "ready",
    [None, {"output": r"^up on \d+$"}, {"command": "test -e up"}],
    ids=["port", "output", "command"],
)
def test_a_job_starts_once_its_service_is_ready_and_the_service_stays(harness, port, ready):
    run = muxcore.up(harness.plan(using(port), serving(port, ready), job("other")))
    run.job("other").wait(PATIENCE)
    harness.await_step("starting")
    assert run.job("app").status().reason == "needs db (not ready)"
    harness.allow("listen")
    assert run.job("app").wait(PATIENCE).state == "done"
    assert (run.state, run.job("db").state, run.job("db").status().reason) == (
        "running",
        "running",
        "ready",
    )
    server = run.job("db").launch().status().pid
    assert run.abort().state == "aborted"
    assert not is_alive(server)


@pytest.mark.parametrize("driver_too", [True, False], ids=["with the driver", "under a driver"])
def test_a_server_and_its_client_come_back_in_order_after_tmux_is_killed(harness, port, driver_too):
    harness.allow("listen")
    plan = harness.plan(using(port, "hold client"), serving(port))
    run = muxcore.up(plan)
    harness.await_step("client")
    (harness.home / "listen").unlink()
    if driver_too:
        harness.kill_driver(run.job("db"))
    harness.server().kill()
    assert harness.cli("up", plan).returncode == 0
    harness.await_step("starting", 2)
    wait_until(
        lambda: run.job("app").status().reason == "needs db (not ready)", "the client's wait"
    )
    harness.allow("listen")
    harness.await_step("client", 2)
    assert harness.log() == ["starting", "listening", "client"] * 2
    assert history(run.status()) == [("use", "lost"), ("use", "running")]
    before = [harness.sql(f"SELECT * FROM {table}") for table in ("runs", "jobs", "events")]
    assert harness.cli("up", plan).returncode == 0
    assert [harness.sql(f"SELECT * FROM {table}") for table in ("runs", "jobs", "events")] == before


def test_a_server_that_exits_0_on_a_hang_up_is_lost_and_spends_no_retry(harness):
    polite = "trap 'exit 0' HUP; log db; echo up; await never & wait"
    run = muxcore.up(harness.plan(job("db", step("serve", polite, ready={"output": "^up"}))))
    wait_until(lambda: run.job().status().reason == "ready", "the service")
    harness.tmux("kill-server")
    wait_until(lambda: run.state != "running" or harness.log() == ["db"] * 2, "its fate")
    assert (run.state, history(run.status())[0]) == ("running", ("serve", "exited"))


def test_a_service_that_outlived_its_driver_must_show_again_that_it_is_ready(harness):
    service = job("db", held("db", ready={"command": "log check; test -e healthy"}))
    harness.allow("healthy")
    run = muxcore.up(harness.plan(service))
    wait_until(lambda: run.job().status().reason == "ready", "the service")
    assert run.drain() and run.wait(PATIENCE).state == "interrupted"
    (harness.home / "healthy").unlink()
    checks = harness.log().count("check")
    late = muxcore.add(harness.path, ["log", "late"], name="late", needs=["db"])
    harness.await_step("check", checks + 3)
    assert late.state == "not_started"
    harness.allow("healthy")
    assert (late.wait(PATIENCE).state, harness.log().count("db")) == ("done", 1)


def test_a_service_that_ends_is_restarted_within_its_retries(harness, port):
    harness.allow("listen")
    stops = job(
        "app",
        *(step(name, f"client {port} stop; await after-{name}") for name in "ab"),
        step("c"),
        needs=["db"],
    )
    run = muxcore.up(harness.plan(serving(port, retries=1), stops))
    harness.await_step("starting", 2)
    harness.allow("after-a")
    assert run.job("db").wait(PATIENCE).reason == "step serve exited with status 0 (2 tries)"
    harness.allow("after-b")
    ended = run.wait(PATIENCE)
    assert (ended.state, ended.jobs[1].reason) == ("parked", "needs db (parked)")
    run.job("db").retry()
    assert run.job("app").wait(PATIENCE).state == "done"


def test_a_services_timeout_is_for_getting_ready(harness):
    slow = job("slow", held("slow", ready={"command": ["false"]}, timeout="4s"), needs=["quick"])
    run = muxcore.up(
        harness.plan(job("quick", held("quick", ready={"command": ["true"]}, timeout="3s")), slow)
    )
    assert run.job("slow").wait(PATIENCE).reason == "step slow timed out"
    assert states(run.status()) == {"quick": "running", "slow": "parked"}


def stranger(port, address="127.0.0.1"):
    try:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        return socket.create_server((address, port), family=family)
    except OSError:
        pytest.skip(f"cannot listen on {address}")


def await_reason(run, text, name="db"):
    wait_until(lambda: text in (run.job(name).status().reason or ""), f"the reason {text!r}", 20)


def test_a_service_whose_port_is_taken_parks_with_the_cause(harness, port):
    harness.allow("listen")
    with stranger(port):
        ended = muxcore.up(harness.plan(serving(port), using(port))).wait(PATIENCE)
    assert states(ended) == {"db": "parked", "app": "not_started"}
    assert f"port {port} is held by another process, {os.getpid()} (" in ended.jobs[0].reason


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_it_is_not_ready_until_the_other_process_has_left(harness, port, address):
    with stranger(port, address):
        run = muxcore.up(harness.plan(serving(port), using(port)))
        if address == "::1":  # beside which the service can listen, though `localhost` may miss it
            harness.allow("listen")
            harness.await_file("up")
        await_reason(run, f"not ready: port {port} is held by another process")
        assert run.job("app").state == "not_started"
    harness.allow("listen")
    assert run.job("app").wait(PATIENCE).state == "done"
    assert run.job("db").status().reason == "ready"


def test_a_daemonised_listener_is_the_services_own(harness, port):
    daemon = f"(setsid server {port} &); await never"
    with stranger(port):  # so that being free at the start does not count
        run = muxcore.up(harness.plan(job("db", step("serve", daemon, ready={"port": port}))))
        await_reason(run, "held by another process")
        driver = psutil.Process(run.status().owner)
        driver.suspend()  # nor being seen free since
    harness.allow("listen")
    harness.await_file("up")
    driver.resume()
    wait_until(lambda: run.job().status().reason == "ready", "the service")


def test_a_helper_may_publish_a_port_that_was_free(harness, port):
    run = muxcore.up(harness.plan(job("db", held("db", ready={"port": port})), using(port)))
    harness.await_step("db")
    with stranger(port):  # a stand-in for a container runtime
        assert run.job("app").wait(PATIENCE).state == "done"


def test_another_service_with_the_same_port_is_no_helper(harness, port):
    other = job("other", held("other", ready={"port": port}))
    run = muxcore.up(harness.plan(serving(port), other, parallel=2))
    harness.await_step("other")
    harness.allow("listen")
    await_reason(run, "held by another process", "other")


@pytest.mark.parametrize("way", ["abort", "drain", "kill"])
def test_a_slow_ready_command_ends_with_its_driver(harness, way):
    check = "timeout 300 hold check; :" if way != "kill" else "hold check; :"
    harness.plan(job("db", held("db", ready={"command": check})))
    driver = harness.drive(until="check")
    driver.kill() if way == "kill" else harness.cli(way, harness.path)
    wait_until(lambda: not is_alive(harness.pid("check")), "the command to end", 10)
    driver.wait(10)
    assert is_alive(harness.pid("db")) == (way != "abort")
