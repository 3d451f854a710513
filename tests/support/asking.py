"""Launches the stand-in of `asker.py`, and gives it orders."""

import json
import os
import sys
from pathlib import Path

import pytest
from support import asker as stand_in
from support import asker_plugin
from support.harness import cli
from support.plugins import install

from muxcore.testing import wait_until


class Asker:
    def __init__(self, harness, monkeypatch, *flags):
        self.home, source = harness.sandbox.home, Path(stand_in.__file__).read_text()
        install(
            harness.sandbox,
            "asker",
            Path(asker_plugin.__file__).read_text(),
            group="muxcore.agents",
        )
        monkeypatch.syspath_prepend(self.home / "site")
        monkeypatch.delitem(sys.modules, "stand_in", raising=False)
        harness.sandbox.python_script("asker", source)
        os.mkfifo(self.home / "orders")
        self.launch = harness.launch("asker", *flags, cwd=self.home)
        wait_until(lambda: self.launch.status().activity == "idle", "the stand-in", 20)

    def logged(self, name):
        lines = (self.home / "asker.log").read_text().split("\n")[:-1]
        return [facts for facts in map(json.loads, lines) if name in facts]

    def order(self, order):
        count = len(self.logged("obeyed"))
        (self.home / "orders").write_text(f"{order}\n")
        if order.startswith("0 "):
            wait_until(lambda: len(self.logged("obeyed")) > count, "the stand-in to obey")

    def open(self, text="make"):
        self.order(f"0 open {text}")

        def status():
            found = self.launch.status()
            return f"Run {text}?" in (found.dialog or "") and found

        return wait_until(status, "the dialog")

    @property
    def answers(self):
        return [(each["answered"], each["label"]) for each in self.logged("answered")]

    def cli(self, *words):
        return cli("answer", self.launch.id, *words)


@pytest.fixture
def asker(harness, monkeypatch):
    return Asker(harness, monkeypatch)
