"""`--host`, through a real sshd."""

import contextlib
import itertools
import json
import os
import pickle
import random
import signal
import subprocess
import threading
from concurrent import futures
from pathlib import Path

import pexpect
import psutil
import pytest
from support.harness import FULL, finish
from support.hosts import Host, Line, listener, name_host
from support.plans import held, job, step

import muxcore
from muxcore.system.locks import is_locked
from muxcore.testing import wait_until
from muxcore.transports import ssh
from muxcore.verbs.keys import Keys
from muxcore.verbs.launch import StartLaunch
from muxcore.verbs.send import Send

ODD = [rb"a\\b", b"it's", b"$(touch leaked)", b"!", b"a\nb", b"\xff", b"", b"\x1emuxcore {}"]


@pytest.fixture
def host(harness):
    return Host(harness.sandbox, "far")


@pytest.fixture
def line(harness, host):
    with contextlib.closing(Line(harness.sandbox, "shaky", host)) as made:
        yield made


@pytest.mark.parametrize("shell", ["bash", "fish", "tcsh"])
def test_launches_messages_logs_and_a_run(harness, shell):
    host = Host(harness.sandbox, "far", shell)
    words = ["launch", "--json", "--name", "n", "--", "witness", *map(os.fsdecode, ODD)]
    assert json.loads(harness.cli("--host", "far", *words).stdout)["host"] == "far"
    [start] = wait_until(lambda: list(host.home.glob("start[0-9]*")), "the command")
    assert pickle.loads(start.read_bytes())["argv"] == ODD
    far = muxcore.Client(host="far")
    assert far.get("n").send("'é' $HOME;", force=True).state == "delivered"
    assert host.read("stray") == "'é' $HOME;\n"
    printed = harness.cli("launch", "--host", "far", "--wait", "--", "sh", "-c", "seq 3; exit 7")
    assert (printed.returncode, printed.stdout) == (7, "1\n2\n3\n")
    harness.plan(job("a"), job("b", step("b", ["false"])), file="far/plan.toml")
    driven = harness.cli("run", "plan.toml", "--host", "far")
    assert (driven.returncode, "a/a: succeeded" in driven.stderr) == (1, True)
    assert "muxcore --host far " in far.get("plan.toml:b").status().action
    assert far.get("plan.toml:a").logs().output == "output of a\n"
    assert (set(host.read("commands").splitlines()), muxcore.index().launches) == (
        {"muxcore serve"},
        (),
    )


def test_the_manuals_first_example(harness):
    for name in ("big", "small"):
        Host(harness.sandbox, name)
    harness.sandbox.write("big/src/app/Makefile", "test:\n\t@echo all passed\n")
    page = (Path(__file__).parents[3] / "docs/machines.md").read_text()
    script = page.partition("```sh\n")[2].partition("```")[0]
    printed = subprocess.check_output(["sh", "-ec", script], text=True)
    assert "\nall passed\n" in printed and "big" in printed.strip().splitlines()[-1].split()


def test_errors_keep_their_kinds(harness, host):
    far = muxcore.Client(host="far")
    with pytest.raises(muxcore.LaunchFailed, match="not found") as failure:
        far.launch(["no-such-program"])
    assert failure.value.status.host == "far"
    with pytest.raises(muxcore.BadInput, match="`muxcore --host far status --all`"):
        far.get("nothing")


def test_a_host_that_is_an_option_or_has_no_muxcore_is_bad_input(harness, host):
    assert harness.cli("status", "--host=-oProxyCommand=touch leaked").returncode == 2
    harness.sandbox.script("older", "echo \"muxcore: invalid choice: '$1'\" >&2; exit 2")
    for command in ("absent", "older"):
        os.environ["MUXCORE_REMOTE_COMMAND"] = command
        done = harness.cli("status", "--host", "far")
        assert (done.returncode, f"Install muxcore {muxcore.__version__} there" in done.stderr) == (
            2,
            True,
        )


def test_an_ssh_that_is_missing_here_is_not_blamed_on_the_host(harness):
    os.environ["MUXCORE_SSH"] = "absent"
    done = harness.cli("status", "--host", "far")
    assert (done.returncode, "cannot run ssh" in done.stderr) == (2, True)


def test_a_shared_connection_through_a_jump_host_outlives_a_verb(harness, host):
    name_host(harness.sandbox, "behind", host.port)
    shared = f"ProxyJump far\nControlMaster auto\nControlPath {harness.home}/m\nControlPersist 600"
    harness.sandbox.write("ssh_config", f"{harness.sandbox.read('ssh_config')}{shared}\n")
    for _ in range(2):
        assert harness.cli("status", "--host", "behind").returncode == 0
    assert subprocess.call([*os.environ["MUXCORE_SSH"].split(), "-O", "check", "behind"]) == 0
    assert host.read("sshd.log").count("Accepted publickey") == 2  # the jump, and the master


def test_a_commands_own_host_flag_is_not_dialled(harness, host):
    assert harness.cli("launch", "--wait", "echo", "--host", "far").stdout == "--host far\n"
    assert host.read("commands") == ""


def test_a_tilde_is_the_remote_home(harness, host):
    done = harness.cli("launch", "--host", "far", "--cwd", "~", "--wait", "--", "pwd")
    assert done.stdout == f"{host.home}\n"
    harness.plan(job("a"), file="far/plan.toml")
    for verb in ("up", "wait"):
        assert harness.cli(verb, "--host", "far", "~/plan.toml").returncode == 0


def test_only_the_way_out_of_a_full_disk_goes_ahead_with_no_record(harness, host):
    far = muxcore.Client(host="far")
    launch = far.launch(["sleep", "600"])
    records = host.home / ".local/state/muxcore/turns"
    records.rename(host.home / "moved")
    records.touch()  # so that nothing can be written under it
    with pytest.raises(muxcore.MuxcoreError, match="cannot write"):
        launch.send("hello")
    launch.abort()
    assert launch.status().state == "aborted"


def test_a_host_that_is_down_loses_nothing(harness, host):
    os.environ["MUXCORE_HOST"] = "far"
    harness.cli("launch", "--name", "n", "--", "sleep", "600")
    host.stop()
    assert harness.cli("status", "n").returncode == 69
    refused = harness.cli("launch", "--", "true")
    assert (refused.returncode, "Nothing was done" in refused.stderr) == (69, True)
    host.start()
    assert [each["state"] for each in harness.launches()] == ["running"]


def test_a_silent_host_does_not_hold_up_the_others(harness, host):
    launch = muxcore.Client(host="far").launch(["true"])
    with listener() as silent:
        name_host(harness.sandbox, "silent", silent.getsockname()[1])
        never = "from muxcore.transports import ssh; ssh.CONNECTING = 3600"
        done = harness.cli("status", "--host", "silent", "--host", "far", preamble=never)
    assert (done.returncode, launch.id in done.stdout, "host silent" in done.stderr) == (
        69,
        True,
        True,
    )


def test_one_wait_spans_machines(harness, host):
    launches = [harness.launch("sleep", "600"), muxcore.Client(host="far").launch(["true"])]
    assert muxcore.wait(launches, any=True, timeout=60) == launches[1:]


def outcome_of(request):
    try:
        request()
    except muxcore.Unreachable as error:
        return "not known" if "not known" in str(error) else "not done"
    return "done"


@pytest.mark.sample("launch-returns", "send-stays down")
@pytest.mark.parametrize("stays_down", [False, True], ids=["returns", "stays down"])
@pytest.mark.parametrize("verb", ["launch", "send"])
def test_a_cut_connection_repeats_nothing_and_is_reported_truthfully(
    harness, host, line, verb, stays_down, monkeypatch
):
    monkeypatch.setattr(ssh, "_RECONNECTING", 0.2 if stays_down else 60)
    direct, outcomes, chance = muxcore.Client(host="far"), {}, random.Random(15)
    reader, client = direct.launch(["sh", "-c", "exec cat >> log"]), None

    def attempt(word, arm):
        nonlocal client  # it is kept, or its hanging up would count as traffic
        line.cut()
        client = muxcore.Client(host="shaky")
        line.cut_at, line.stays_down = None, False
        arm()
        if verb == "launch":
            outcomes[word] = outcome_of(lambda: client.launch(["log", word]))
        else:
            outcomes[word] = outcome_of(lambda: muxcore.Launch(client, reader.id).send(word))

    def cut_at(number):
        line.pieces, line.cut_at, line.stays_down = 0, number, stays_down

    def connect_and_cut_at(number):
        client.index()
        cut_at(number)

    attempt("whole", lambda: None)
    last = line.pieces
    for number in range(0 if FULL else last - 6, last):  # the earlier are ssh's own handshake
        attempt(f"piece{number}", lambda number=number: cut_at(number))
    # Under load a handshake's pieces merge, so the loop above may end before the request is sent.
    for number in itertools.count():
        attempt(f"request{number}", lambda number=number: connect_and_cut_at(number))
        if line.cut_at is not None:  # the request was over before that piece
            break
    for number in range(0 if stays_down else 50 if FULL else 3):
        attempt(f"moment{number}", (timer := threading.Timer(chance.uniform(0, 1), line.cut)).start)
        timer.join()
    wait_until(lambda: settled(host), "the host to see its requests through")
    reader.send("end")
    muxcore.wait([direct.get(each.id) for each in direct.index(all=True).launches][1:], timeout=60)
    log = host.read("log").split()
    allowed = {"done": [1], "not done": [0], "not known": [0, 1]}
    assert [word for word, told in outcomes.items() if log.count(word) not in allowed[told]] == []
    assert ("not known" in outcomes.values()) == stays_down


@pytest.mark.parametrize("verb", ["launch", "send", "keys"])
def test_a_request_whose_reply_is_lost_is_done_once(harness, host, line, verb):
    shaky = muxcore.Client(host="shaky")
    reader = shaky.launch(["sh", "-c", "exec cat >> log"])
    request = {
        "launch": StartLaunch(("log", "x")),
        "send": Send(reader.id, "x"),
        "keys": Keys(reader.id, ("x", "Enter")),
    }[verb]
    line.loses_replies = True
    with futures.ThreadPoolExecutor() as pool:
        asking = pool.submit(shaky.call, request)
        wait_until(lambda: host.read("log"), "the host to do it")
        line.cut()
        asking.result()
    reader.send("end")
    wait_until(lambda: "end" in host.read("log"), "the last message")
    assert host.read("log").split() == ["x", "end"]
    assert len(shaky.index(all=True).launches) == 1 + (verb == "launch")


def test_a_fresh_run_whose_reply_is_lost_is_not_started_again(harness, host, line):
    far, shaky = muxcore.Client(host="far"), muxcore.Client(host="shaky")
    shaky.run(plan := harness.plan(job("j", step("x")), file="far/plan.toml"))
    line.loses_replies = True
    with futures.ThreadPoolExecutor() as pool:
        asking = pool.submit(shaky.run, plan, fresh=True)
        wait_until(lambda: host.read("log") == "x\nx\n", "the job to run again")
        far.get(plan).wait()
        line.cut()
        asking.result()
    assert host.read("log") == "x\nx\n"


def settled(host):
    return not any(map(is_locked, host.home.glob(".local/state/muxcore/turns/*")))


def test_a_server_killed_in_a_launch_does_not_start_it_twice(harness, host):
    with (host.home / ".bash_profile").open("a") as profile:
        profile.write(": > ~/held; await go\n")
    launcher = harness.start_cli("--host", "far", "launch", "--", "log", "once")
    wait_until((host.home / "held").exists, "the remote shell")
    for process in harness.sandbox.processes():
        with contextlib.suppress(psutil.Error):
            if process.cmdline()[-1:] == ["serve"]:
                process.kill()
    done = finish(launcher)
    assert (done.returncode, "launcher died" in done.stderr, host.read("log")) == (1, True, "")


def test_followers_reconnect_and_miss_nothing(harness, host, line):
    launch = muxcore.Client(host="far").launch(["sh", "-c", "echo one; await go; echo two"])
    shaky = muxcore.Client(host="shaky")
    events, output = shaky.events(follow=True), shaky.get(launch.id).follow()
    seen, text = list(itertools.islice(events, 2)), next(output)
    line.cut()
    (host.home / "go").touch()
    assert [event.seq for event in [*seen, next(events)]] == [1, 2, 3]
    assert text + "".join(output) == "one\ntwo\n"


def test_ctrl_c_reaches_the_host(harness, host):
    far = muxcore.Client(host="far")
    launch = far.launch(["editor", "log", "start"])
    sender = harness.start_cli("--host", "far", "send", launch.id, "--when-ready", "never")
    next(far.events(only="message.queued", follow=True))
    sender.send_signal(signal.SIGINT)
    assert finish(sender).returncode == 130
    assert [event.type for event in far.events(only="message")][-1] == "message.withdrawn"
    harness.plan(job("j", held("a"), step("b")), file="far/plan.toml")
    driver = harness.start("--host", "far", "run", "plan.toml")
    harness.await_printed("j/a: started")
    driver.send_signal(signal.SIGINT)
    harness.await_printed("draining")
    (host.home / "release-a").write_text("0")
    assert driver.wait(60) == 75


def test_ctrl_c_reaches_a_request_that_began_on_an_earlier_connection(harness, host, line):
    far, cancel = muxcore.Client(host="far"), threading.Event()
    request = Send(far.launch(["editor", "log", "start"]).id, "never", when_ready=True, timeout=90)
    with futures.ThreadPoolExecutor() as pool:
        shaky = muxcore.Client(host="shaky")
        sending = pool.submit(shaky.call, request, progress=lambda _: cancel.set(), cancel=cancel)
        next(far.events(only="message.queued", follow=True))
        line.cut()
        assert isinstance(sending.exception(60), muxcore.TimedOut)
    assert [event.type for event in far.events(only="message")][-1] == "message.withdrawn"
    harness.plan(job("j", held("a")), file="far/plan.toml")
    driver = harness.start("--host", "shaky", "run", "plan.toml", "--grace", "1s")
    harness.await_printed("j/a: started")
    line.cut()
    harness.await_printed("reconnected")
    driver.send_signal(signal.SIGINT)
    assert driver.wait(60) == 75


def test_attach_gets_a_terminal(harness, host):
    launch = muxcore.Client(host="far").launch(["sh", "-c", "echo shown-$((6 * 7)); cat > typed"])
    viewer = pexpect.spawn("muxcore", ["attach", "--host", "far", launch.id], timeout=60)
    viewer.expect("shown-42")
    viewer.sendline("hello")
    wait_until(lambda: host.read("typed") == "hello\n", "the keys to arrive")


@pytest.mark.parametrize(
    "setting",
    [
        "RemoteCommand exec cat\nRequestTTY force",
        "LocalForward 127.0.0.1:{port} 127.0.0.1:{port}\nExitOnForwardFailure yes",
        "SessionType none",
        "StdinNull yes",
        "ForkAfterAuthentication yes",
        "PermitLocalCommand yes\nLocalCommand touch {home}/leaked",
    ],
)
def test_settings_for_a_persons_own_sessions_are_no_hindrance(harness, host, setting):
    added = setting.format(port=host.port, home=harness.home)  # sshd has that port already
    harness.sandbox.write("ssh_config", f"{harness.sandbox.read('ssh_config')}{added}\n")
    done = harness.cli("--host", "far", "status")
    assert (done.returncode, (harness.home / "leaked").exists()) == (0, False), done.stderr
