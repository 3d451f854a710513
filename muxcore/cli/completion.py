"""Shell completion, through argcomplete."""

import argparse
import contextlib

import argcomplete
from argcomplete.completers import FilesCompleter
from argcomplete.finders import CompletionFinder

import muxcore


def script(shell: str) -> str:
    return argcomplete.shellcode(["muxcore"], shell=shell)


def complete(parser: argparse.ArgumentParser) -> None:
    CompletionFinder()(parser, default_completer=_values)  # type: ignore[arg-type]


def _values(prefix: str, action: argparse.Action, **_: object) -> list[str]:
    with contextlib.suppress(muxcore.MuxcoreError):
        if action.dest == "backend":
            return [backend.name for backend in muxcore.backends() if backend.usable]
        if action.dest in ("ref", "refs", "retry"):
            index = muxcore.index()
            jobs = [(run.id, job.name) for run in index.runs for job in run.jobs]
            if action.dest == "retry":
                return [name for _, name in jobs]
            launches = [launch.name or launch.id for launch in index.launches]
            return [*launches, *(run.id for run in index.runs), *map(":".join, jobs)]
    return list(FilesCompleter()(prefix)) if action.dest in ("plan", "cwd", "argv") else []
