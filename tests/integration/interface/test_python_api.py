import asyncio
import pickle
import signal
import subprocess
import sys
import threading

import pytest
from support.harness import HOLD, cli, open_journal, until_released

import muxcore
from muxcore import aio
from muxcore.journal import launches, new_id
from muxcore.testing import wait_until
from muxcore.verbs.status import RECENT_LAUNCHES

pytestmark = pytest.mark.usefixtures("sandbox")


def test_every_public_name_resolves_and_errors_share_a_base():
    public = [getattr(muxcore, name) for name in muxcore.__all__]
    errors = [item for item in public if isinstance(item, type) and issubclass(item, Exception)]
    defined = [item for item in vars(muxcore.errors).values() if isinstance(item, type)]
    assert set(errors) == set(defined)
    assert all(issubclass(error, muxcore.MuxcoreError) for error in errors)


def test_the_library_is_silent_and_installs_no_handlers(capfd):
    before = list(map(signal.getsignal, signal.valid_signals()))
    launch = muxcore.launch(["sh", "-c", "echo out; exit 4"])
    assert launch.wait().exit_code == 4
    launch.close()
    assert "out" in launch.capture()
    assert capfd.readouterr() == ("", "")
    assert list(map(signal.getsignal, signal.valid_signals())) == before


def test_another_process_finds_a_launch(sandbox):
    launch = muxcore.launch(until_released(sandbox), name="shared")
    subprocess.run([sys.executable, "-c", "import muxcore; muxcore.get('shared').abort()"])
    assert launch.wait().state == "aborted"


@pytest.mark.parametrize(
    "arguments",
    [
        {"argv": "ls -l"},
        {"argv": []},
        {"argv": ["echo", 1]},
        {"argv": ["echo", "a\0b"]},
        {"argv": ["true"], "env": {"PORT": 80}},
        {"argv": ["true"], "timeout": float("nan")},
        {"argv": ["true"], "timeout": 0},
    ],
)
def test_bad_arguments(arguments):
    with pytest.raises(muxcore.BadInput):
        muxcore.launch(**arguments)


@pytest.mark.parametrize("name", ["café au\u00a0lait", "👩\u200d💻", "a:b #{c}"])
def test_names_are_any_text(name):
    assert muxcore.launch(["true"], name=name).id == muxcore.get(name).id


def test_a_failure_can_cross_processes():
    with pytest.raises(muxcore.LaunchFailed) as failure:
        muxcore.launch(["no-such-program"])
    assert str(pickle.loads(pickle.dumps(failure.value))) == str(failure.value)


def test_the_index_holds_the_live_and_the_recent(sandbox):
    live = muxcore.launch(until_released(sandbox))
    journal = open_journal()
    ended = launches.find(journal, live.id)._replace(state="exited", exit_code=0)
    for _ in range(RECENT_LAUNCHES + 5):
        journal.insert(ended._replace(id=new_id()))
    shown = muxcore.index().launches
    assert (len(shown), shown[0].id) == (RECENT_LAUNCHES + 1, live.id)
    assert len(muxcore.index(all=True).launches) == RECENT_LAUNCHES + 6


@pytest.mark.smoke
def test_many_awaitable_launches_at_once():
    async def main():
        started = await asyncio.gather(*(aio.launch(["sh", "-c", f"exit {n}"]) for n in range(8)))
        assert await aio.wait(started) == started
        return [(await (await aio.get(launch.id)).wait()).exit_code for launch in started]

    assert asyncio.run(main()) == list(range(8))


def test_cancelling_a_pending_launch_revokes_it(sandbox):
    sandbox.use_shell("bash", "touch ~/starting; read")

    async def main():
        pending = asyncio.create_task(aio.launch(["true"], name="n"))
        await asyncio.to_thread(wait_until, (sandbox.home / "starting").exists, "the shell")
        pending.cancel()
        with pytest.raises(asyncio.CancelledError):
            await pending
        return launches.newest_named(open_journal(), "n")

    record = asyncio.run(main())
    assert (record.state, record.error) == ("failed", "it was cancelled before the shell ran it")


def test_cancelling_a_wait_stops_nothing(sandbox):
    async def main():
        launch = await aio.launch(until_released(sandbox, status=6))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(launch.wait(), 0.05)
        sandbox.write("go", "")
        return await launch.wait()

    assert asyncio.run(main()).exit_code == 6


def test_wait_takes_any_iterable_of_handles_and_nothing_else(sandbox):
    launch = muxcore.launch(["true"])
    assert muxcore.wait(handle for handle in [launch]) == [launch]
    with pytest.raises(muxcore.BadInput, match="get"):
        muxcore.wait([launch.id])


def test_an_ending_outlives_its_record(sandbox):
    launch = muxcore.launch(["sh", "-c", "exit 7"])
    launch.wait()
    launch.close()
    assert muxcore.prune() == [launch.id]
    assert launch.status().exit_code == 7


@pytest.mark.parametrize("options", [{"cwd": ""}, {"cwd": __file__}, {"env": ["A=b"]}, {"name": 1}])
def test_options_of_the_wrong_kind_start_nothing(sandbox, options):
    with pytest.raises(muxcore.BadInput):
        muxcore.launch(["true"], **options)
    assert muxcore.index().launches == ()


def test_two_clients_work_side_by_side(sandbox):
    clients = [muxcore.Client(sandbox.home / name) for name in ("one", "two")]
    command = ["sh", "-c", "echo $MUXCORE_STATE_DIR"]
    started = [client.launch(command, name="same") for client in clients]
    for client, launch in zip(clients, started, strict=True):
        launch.wait()
        assert (
            [each.id for each in client.index().launches] == [client.get("same").id] == [launch.id]
        )
        wait_until(lambda c=client, one=launch: str(c.state_dir) in one.capture().split(), "it")
    assert muxcore.index().launches == ()
    listed = cli("--state-dir", clients[0].state_dir, "status").stdout
    assert (started[0].id in listed, started[1].id in listed) == (True, False)


def test_a_request_that_is_already_cancelled_does_nothing(harness):
    cancel = threading.Event()
    cancel.set()
    with pytest.raises(muxcore.LaunchFailed, match="cancelled"):
        harness.launch(cancel=cancel)
    with pytest.raises(muxcore.TimedOut, match="cancelled"):
        muxcore.run(harness.write_job({"command": "true"}), cancel=cancel)
    assert (harness.panes(), muxcore.index()) == ([], muxcore.Index((), ()))
    launch = harness.launch()
    with pytest.raises(muxcore.TimedOut, match="cancelled"):
        launch.send("hello", cancel=cancel)
    harness.finish(launch)
    harness.assert_quiet()


def test_verbose_shows_the_calls_and_the_gate_but_no_text_or_value(harness):
    harness.sandbox.use_shell("bash", HOLD)
    launcher = harness.start("-v", "launch", "--name", "n", "--env", "K=hunter2", "--", "cat")
    harness.await_printed("the gate of pane")
    harness.allow("go")
    assert launcher.wait() == 0
    sent = harness.cli("send", "n", "-v hunter2", "-v")
    assert "backend tmux: split" in harness.printed()
    assert (sent.returncode, "send_keys" in sent.stderr) == (0, True)
    assert "hunter2" not in harness.printed() + sent.stderr
