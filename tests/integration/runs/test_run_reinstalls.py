"""muxcore is reinstalled under processes that are still running."""

import importlib.util
import shutil
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import pytest
from support.harness import PATIENCE
from support.plans import held, job, step

from muxcore.testing import wait_until


class Install:
    """A private copy of muxcore and its libraries, which is all that its Python can see."""

    def __init__(self, home):
        self.site = home / "site"
        self.site.mkdir()
        ours = metadata.distribution("muxcore")
        plugins = {p.module for p in ours.entry_points if p.group in ("muxcore", "muxcore.agents")}
        for name in ("muxcore", *plugins):
            shutil.copytree(Path(importlib.util.find_spec(name).origin).parent, self.site / name)
        for path in Path(sysconfig.get_path("purelib")).iterdir():
            if path.name.startswith("muxcore-"):
                shutil.copytree(path, self.site / path.name)
            elif "muxcore" not in path.name:
                (self.site / path.name).symlink_to(path)
        argv = [sys.executable, "-m", "venv", "--without-pip", home / "venv"]
        subprocess.run(argv, check=True)
        [own] = (home / "venv").glob("lib/*/site-packages")
        own.rmdir()
        own.symlink_to(self.site)
        self.program = (home / "venv/bin/python", "-P", "-m", "muxcore")

    def remove(self):
        shutil.rmtree(self.site.with_name("venv"))

    def replace(self):
        """With a stand-in for a version that has nothing in common with this one."""
        for path in self.site.glob("muxcore*/**/*.py"):
            path.unlink()
            path.write_text("raise SystemExit('another version')\n")
        for path in self.site.glob("muxcore-*/entry_points.txt"):
            path.write_text("")


@pytest.mark.smoke
@pytest.mark.sample("tmux-run", "pty-up")
@pytest.mark.parametrize(
    ("verb", "change"), [("up", Install.remove), ("run", Install.replace)], ids=["up", "run"]
)
def test_a_driver_goes_on_and_notifies(each_harness, verb, change):
    harness, install = each_harness, Install(each_harness.home)
    later = job("later", step("fails", "log fails; exit 1", retries=1), needs=["first"])
    notify = ["sh", "-c", "cat >> ~/notified"]
    jobs = (job("first", held("one"), step("two")), later)
    harness.plan(*jobs, notify=notify, backend=harness.backend_name)
    harness.drive(verb, harness.path, until="one", program=install.program)
    change(install)
    harness.release("one")
    wait_until(lambda: "run.parked" in harness.sandbox.read("notified"), "the notice", 30)
    assert harness.log() == ["one", "two", "fails", "fails"]
    assert "output of fails" in harness.job_launch("later").capture()
    assert list(harness.sandbox.state_dir.glob("launches/*/log.notes"))[3:], "a log for each"
    assert harness.run().wait(PATIENCE).state == "parked"


@pytest.mark.parametrize("verb", ["events", "wait"])
def test_so_does_a_follower(harness, verb):
    install = Install(harness.home)
    harness.plan(job("job", held("one")))
    harness.drive(until="one")
    words = ["events", "--follow"] if verb == "events" else ["wait", harness.path]
    follower = harness.start("-v", *words, "--json", program=install.program)
    harness.await_printed("holding a copy of the code")
    install.remove()
    harness.release("one")
    if verb == "events":
        assert harness.cli("run", harness.plan(job("job"), file="other.toml")).returncode == 0
        wait_until(lambda: harness.printed().count('"run.done"') == 2, "both endings")
    else:
        assert follower.wait(PATIENCE) == 0, harness.printed()
