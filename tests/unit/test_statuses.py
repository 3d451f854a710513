"""OSC 7501, as it is read from a log."""

import pytest

from muxcore.agent_protocol import ProgramStatus
from muxcore.agents.statuses import statuses_of
from muxcore.launches.folder import LaunchFolder
from muxcore.logs.files import Stored


@pytest.fixture
def after(tmp_path):
    folder = LaunchFolder(tmp_path, "a")
    (folder / "log").parent.mkdir(parents=True)

    def printing(text):
        with open(folder / "log", "a") as log:
            log.write(text)
        return statuses_of(folder)

    return printing


def report(pairs):
    return f"\x1b]7501;{pairs}\x1b\\"


def test_the_last_report_of_each_id_counts_until_it_is_cleared(after):
    assert after(report("?") + report("state=new") + "state=idle") == []
    asking = ProgramStatus("blocked", "", "x", "permission", "Hi")
    assert after("\x1b]7501;state=blocked:app=x:kind=permission:msg=SGk\a") == [asking]
    both = after(report("state=working:id=a/b") + report("state=done:id=ab:msg=é"))
    assert [status.id for status in both] == ["", "a/b", "ab"]
    assert after(report("state=clear:id=a")) == [asking, ProgramStatus("done", "ab")]
    assert after(report("state=clear")) == []


def test_a_report_may_arrive_a_byte_at_a_time(after):
    after("x" * 70_000)
    assert [after(byte) for byte in report("state=idle")][-2:] == [[], [ProgramStatus("idle")]]


def test_a_look_reads_what_is_new_and_forgets_what_a_flood_may_have_outdated(after, monkeypatch):
    sizes, read = [], Stored.read
    monkeypatch.setattr(Stored, "read", lambda *a: sizes.append(len(read(*a)[1])) or read(*a))
    after(report("state=working"))
    for _ in range(8):
        assert after("x" * 2**20) == [ProgramStatus("working")]
    assert max(sizes) < 2**20 + 5000
    assert after(report("state=idle") + "x" * 5 * 2**20) == []
