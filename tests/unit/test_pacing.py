"""When a launcher looks at its shell."""

import pytest

from muxcore.launches.folder import LaunchFolder
from muxcore.launches.pacing import Pacer
from muxcore.logs.recorder import Recorder
from muxcore.system.deadline import Clock, Deadline


class Stopwatch(Clock):
    """A sleep takes no real time."""

    time = 0.0

    def now(self):
        return self.time

    def sleep(self, seconds, descriptors=()):
        is_woken = super().sleep(0, descriptors)
        self.time += 0 if is_woken else seconds
        return is_woken


@pytest.fixture
def folder(tmp_path):
    (made := LaunchFolder(tmp_path, "abc")).path.mkdir(parents=True)
    return made


def pauses(pacer, clock, count):
    found = []
    for _ in range(count):
        began = clock.now()
        pacer.pause(Deadline(clock=clock))
        found.append(round(clock.now() - began, 4))
    return found


def test_looks_thin_out_until_the_recorder_sees_output(folder):
    (folder / "log").touch()
    clock, recorder = Stopwatch(), Recorder(str(folder / "log"))
    with Pacer(folder, clock) as pacer:
        assert pauses(pacer, clock, 30)[-1] == 0.1
        recorder.take(b"$ ")
        assert pauses(pacer, clock, 3) == [0.001] * 3
    recorder.take(b"nobody waits for this")
    recorder.close()
    assert not (folder / "printed").exists()


def test_without_a_recorder_looks_stay_frequent(folder):
    clock = Stopwatch()
    with Pacer(folder, clock) as pacer:
        assert max(pauses(pacer, clock, 500)) == 0.005
