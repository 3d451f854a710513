"""The versions of muxcore, the system, and every backend and agent."""

import os
import platform
import shutil
import sys
from collections.abc import Iterator

from muxcore.doctor.findings import Check, from_error
from muxcore.journal.database import SQLITE_VERSION
from muxcore.plugins import Plugins, agents, backends
from muxcore.system.facts import UNKNOWN, UNKNOWN_GROUP
from muxcore.system.installed import installer
from muxcore.system.processes import kernel
from muxcore.system.switch import STAND_IN


def check_system() -> Iterator[Check]:
    import importlib.metadata

    version = importlib.metadata.version("muxcore")
    yield Check("muxcore", "ok", f"{version}, installed by {installer()}")
    python = f"{platform.python_version()} at {sys.executable}"
    yield Check("python", "ok", f"{python}, with SQLite {SQLITE_VERSION}")
    system = f"{platform.system()} {platform.release()} on {platform.machine()}"
    yield Check("system", "ok", system + (", as a stand-in for macOS" if STAND_IN else ""))
    yield _check_process_facts()
    yield _check_shell()


def check_backends(plugins: Plugins, default: str | None) -> Iterator[Check]:
    for report in backends.reports(plugins):
        name = f"backend {report.name}"
        if report.usable:
            roles = {"the default": report.name == default, "you are inside it": report.inside}
            notes = [role for role, holds in roles.items() if holds]
            yield Check(name, "ok", ", ".join([report.version or "usable", *notes]))
        elif report.name == default:
            yield from_error(name, "problem", report.error)
        elif "not on PATH" in str(report.error):
            yield Check(name, "absent", "its program is not on PATH")
        else:
            yield from_error(name, "warning", report.error)


def check_agents(plugins: Plugins) -> Iterator[Check]:
    for report in agents.reports(plugins):
        name = f"agent {report.name}"
        if not report.usable:
            yield from_error(name, "warning", report.error)
        elif not report.program:
            yield Check(name, "absent", "its program is not on PATH")
        else:
            tested = f" (tested with {report.tested_with})" if report.tested_with else ""
            yield Check(name, "ok", f"{report.version or 'version unknown'}{tested}")


def _check_process_facts() -> Check:
    own = kernel.describe(os.getpid())
    if own and own.state != UNKNOWN and kernel.foreground_group(own.pid) != UNKNOWN_GROUP:
        return Check("process facts", "ok", "the kernel says what holds each terminal")
    return Check(
        "process facts",
        "warning",
        "the kernel does not say what holds a terminal, so a launch is typed after a delay and "
        "messages are refused",
        "If muxcore runs in a sandbox, run it outside. If not, please report this.",
    )


def _check_shell() -> Check:
    shell = os.environ.get("SHELL")
    if not shell or shutil.which(shell):
        return Check("shell", "ok", shell or "SHELL is not set, so each backend chooses")
    return Check("shell", "warning", f"SHELL is {shell}, which cannot be run", "Correct SHELL.")
