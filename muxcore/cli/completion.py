"""Shell completion, through argcomplete."""

import argparse
import contextlib

import argcomplete
from argcomplete.completers import FilesCompleter
from argcomplete.finders import CompletionFinder

import muxcore
from muxcore.cli.parser import verb
from muxcore.client import Client


@verb(("shell", {"choices": ("bash", "zsh", "fish", "tcsh")}), examples=["zsh"], hosts="none")
def completion(client: Client, args: argparse.Namespace) -> int:
    """print a shell's completion script"""
    print(argcomplete.shellcode(["muxcore"], shell=args.shell))
    return 0


def complete(parser: argparse.ArgumentParser) -> None:
    CompletionFinder()(parser, default_completer=_values)  # type: ignore[arg-type]


def _values(prefix: str, action: argparse.Action, **_: object) -> list[str]:
    with contextlib.suppress(muxcore.MuxcoreError):
        if action.dest == "backend":
            return [backend.name for backend in muxcore.backends() if backend.usable]
        if action.dest in ("ref", "retry"):
            index = muxcore.index()
            jobs = [(run.id, job.name) for run in index.runs for job in run.jobs]
            if action.dest == "retry":
                return [name for _, name in jobs]
            launches = [launch.name or launch.id for launch in index.launches]
            return [*launches, *(run.id for run in index.runs), *map(":".join, jobs)]
    return list(FilesCompleter()(prefix)) if action.dest in ("plan", "cwd", "command") else []
