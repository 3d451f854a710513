"""Real runners against revokes, with no multiplexer in between."""

import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from muxcore.launches.folder import SCRIPT, LaunchFolder
from muxcore.system.locks import file_lock
from muxcore.system.processes import kernel
from muxcore.testing import wait_until


def new_folder(sandbox, name):
    sandbox.state_dir.mkdir(exist_ok=True)
    folder = LaunchFolder(sandbox.state_dir, name)
    folder.create(["sh", "-c", f"echo ran >> ran-{name}"], str(sandbox.home), {}, close=False)
    return folder


def start_runner(folder):
    return subprocess.Popen([folder / SCRIPT], stdin=subprocess.DEVNULL)


def race(sandbox, name, runner_count, revoke_delays):
    """How many runners won, and how many revokes."""
    folder = new_folder(sandbox, name)

    def revoke_after(delay):
        time.sleep(delay)
        return folder.revoke()

    with ThreadPoolExecutor() as pool:
        # The lock lines the runners up just short of the claim.
        with file_lock(folder / "input.lock", 0):
            runners = [start_runner(folder) for _ in range(runner_count)]
            wait_until(lambda: len(list(folder.path.glob("claim-*"))) == runner_count, "runners")
            revokes = pool.map(revoke_after, revoke_delays)
        assert [runner.wait() for runner in runners] == [0] * runner_count
    ran = sandbox.read(f"ran-{name}").count("ran")
    assert folder.claim() == ("runner" if ran else "revoked")
    assert folder.notes(kernel.boot_id()).exit_code == (0 if ran else None)
    assert not (folder / "command").exists()
    return ran, sum(revokes)


def test_claims_and_revokes_have_exactly_one_winner(sandbox):
    chance, delay, outcomes = random.Random(20), 0.001, []
    for number in range(60):
        delays = [chance.uniform(0, 2 * delay) for _ in range(chance.randint(1, 3))]
        outcomes.append(race(sandbox, f"race{number}", chance.randint(1, 3), delays))
        delay *= 0.7 if outcomes[-1][0] else 1.4  # home in on a dead heat
    assert set(outcomes) == {(1, 0), (0, 1)}


@pytest.mark.parametrize("end", [LaunchFolder.revoke, LaunchFolder.remove])
def test_runner_already_under_way_loses(sandbox, end):
    folder = new_folder(sandbox, "late")
    with file_lock(folder / "input.lock", 0):
        runner = start_runner(folder)
        wait_until(lambda: any(folder.path.glob("claim-*")), "the runner to reach the claim")
        end(folder)
    assert (runner.wait(), sandbox.read("ran-late")) == (0, "")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says whether a process did exec")
@pytest.mark.parametrize("number", [2, 9, 15])
def test_a_signal_just_before_exec_is_not_a_start(sandbox, number):
    folder = new_folder(sandbox, "cut")
    stand_in = f"runner.execute = lambda *_: runner.os.kill(runner.os.getpid(), {number})\n"
    script = folder / SCRIPT
    script.write_text(script.read_text().replace("runner.main", f"{stand_in}runner.main"))
    assert start_runner(folder).wait() == 127
    events = folder.notes(kernel.boot_id())
    assert events.failure == f"signal {number} ended it before it could start"
    assert events.started_at is None


def test_no_clipped_line_runs_anything(sandbox):
    line = f" {new_folder(sandbox, 'clipped') / SCRIPT}"
    pieces = {line[start:] for start in range(2, len(line))}
    pieces |= {line[:end] for end in range(2, len(line))}
    script = "\n".join(f"{piece} 2>/dev/null && echo {piece}" for piece in pieces)
    empty = sandbox.home / "tmp"
    done = subprocess.run(["sh", "-c", script], cwd=empty, capture_output=True, text=True)
    assert (done.stdout, sandbox.read("ran-clipped")) == ("", "")
