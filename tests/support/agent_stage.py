"""A real agent in a pane, talking to the mock model, as the tests of every agent use it."""

import os
import subprocess

import pytest
from support import real_agents
from support.harness import cli

import muxcore
from muxcore.testing import require, wait_until
from muxcore.testing.mock_model import Ask, Run, Say


def half_said():
    """A reply that shows "and then", and waits for `release()`."""
    return Say("One line\n\nand then\n\nsome more of them, which are held back", hold=True)


class Stage:
    def __init__(self, sandbox, model, name):
        self.sandbox, self.model = sandbox, model
        self.program = real_agents.load(name)
        self.name = getattr(self.program, "AGENT", name)
        self.work = real_agents.workdir(sandbox)
        self.launch = None

    def configure(self, trusted=True):
        self.program.configure(self.sandbox, self.model, trusted)
        require(self.program.COMMAND[0])

    def start(self, backend="tmux", trusted=True, command=None, size=None):
        if backend != "pty":
            require(backend)
        if not self.launch:
            self.configure(trusted)
        command = command or self.program.COMMAND
        self.launch = muxcore.launch(command, backend=backend, cwd=self.work)
        if size:
            self.resize(*size)
        if trusted:
            self.reach("idle")
        return self.launch

    def need(self, feature):
        if feature not in self.program.FEATURES:
            pytest.skip(f"{self.name} has no {feature}")

    def step(self, prompt="Do the task", **keys):
        """Of a plan. It may do anything, unless `permissions` says otherwise."""
        return {"name": "s", "agent": self.name, "prompt": prompt, "permissions": "all"} | keys

    def reported(self):
        """What the model has reported, in the order of a `Usage`'s fields."""
        unrecorded = getattr(self.program, "UNRECORDED", lambda request: False)
        return tuple(self.model.total(lambda request: not unrecorded(request))[:4])

    def resize(self, columns, rows):
        size = [f"-x{columns}", f"-y{rows}"]
        subprocess.run(
            ["tmux", "resize-window", "-t", self.launch.status().pane, *size], check=True
        )

    def cli(self, verb, *words, **options):
        return cli(verb, self.launch.id, *words, timeout=180, **options)

    def reach(self, activity):
        def status():
            found = self.launch.status()
            return found if found.activity == activity else None

        try:
            return wait_until(status, f"the agent to be {activity}")
        except AssertionError as error:
            error.add_note(f"It is {self.launch.status().activity}:\n{self.launch.capture()}")
            raise

    def open_dialog(self, kind):
        """Its `Dialog`, once it shows. Approving "permission" makes the file `approved`."""
        dialog = self.program.DIALOGS[kind]
        if kind == "menu":
            assert self.launch.send(dialog.command).state == "delivered"
        elif kind != "trust":
            self.model.script(Run("touch approved") if kind == "permission" else Ask("Which one?"))
            assert self.launch.send(f"Bring up a {kind}").state == "delivered"
        wait_until(lambda: dialog.shows in self.reach("blocked").dialog, f"the {kind} dialog")
        return dialog

    def answer(self, keys):
        """Press keys at a dialog until it closes: some ignore them for a moment after opening."""
        before = self.launch.status().dialog

        def is_closed():
            self.launch.keys(*keys)
            try:
                return wait_until(lambda: self.launch.status().dialog != before, "a change", 5)
            except AssertionError:
                return False

        wait_until(is_closed, "the dialog to close")

    def begin_turn(self, prompt="Take your time"):
        reply = self.model.script(half_said())
        assert self.launch.send(prompt).state == "delivered"
        wait_until(reply.reached.is_set, "the model to be asked")
        return reply

    @property
    def heard(self):
        """The prompts, without the spaces and invisible characters that hide a prefix."""
        return [prompt.replace("\u2060", "").strip() for prompt in self.model.heard]

    def await_heard(self, text):
        wait_until(lambda: text in self.heard, f"the model to hear {text[:40]!r}")

    def made(self, name):
        return os.path.exists(self.work / name)


def counts(*usages):
    """The tokens of some `Usage`s together, to compare with `Stage.reported`."""
    names = ("input", "output", "cache_read", "cache_write")
    return tuple(sum(getattr(usage, name) or 0 for usage in usages) for name in names)
