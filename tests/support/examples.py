"""Runs the examples on a page of the manual, and compares what they print."""

import re
import subprocess


def steady(line):
    """A line without what differs from run to run."""
    return " ".join(re.sub(r"\br?[0-9a-f]{10}\b|%\d+", "ID", line).split())


def run_session(session, home):
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE):
        done = subprocess.run(
            command,
            shell=True,
            cwd=home,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}"
        printed = map(steady, done.stdout.splitlines())
        for line in shown.splitlines():
            assert line == "..." or steady(line) in printed, f"{command}\n{done.stdout}"


def run_examples(sandbox, page):
    for kind, name, body in re.findall(
        r"```(\w+)(?: file=(\S+))?\n(.*?)```", page.read_text(), re.S
    ):
        if name:
            sandbox.write(name, body)
        elif kind == "console":
            run_session(body, sandbox.home)
        elif kind == "python":
            subprocess.run(["python3", "-c", body], cwd=sandbox.home, check=True)
