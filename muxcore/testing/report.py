"""A pytest plugin: it says what a failed check requires, and which capabilities were checked.

The suite registers it. Under pytest-xdist, where the summary is printed by a process that runs no
test, add `-p muxcore.testing.report`.
"""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Generator

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        if isinstance(item, pytest.Function) and item.function.__module__.startswith(__package__):
            error.add_note(f"\nWhat the backend must do:\n{inspect.getdoc(item.function)}")
        raise


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    verdicts: dict[str, dict[str, str]] = defaultdict(dict)
    for outcome in ("passed", "skipped", "failed"):  # of a capability's checks, the worst counts
        for report in terminalreporter.stats.get(outcome, []):
            properties = dict(getattr(report, "user_properties", []))
            if capability := properties.get("muxcore_capability"):
                verdicts[properties["muxcore_suite"]][capability] = _verdict(report)
    if verdicts:
        terminalreporter.section("muxcore: optional capabilities")
    for suite, capabilities in sorted(verdicts.items()):
        terminalreporter.line(suite)
        for capability, verdict in sorted(capabilities.items()):
            terminalreporter.line(f"  {capability:16}{verdict}")


def _verdict(report: pytest.TestReport) -> str:
    if report.skipped and isinstance(report.longrepr, tuple):
        return "skipped: " + report.longrepr[2].removeprefix("Skipped: ")
    return "checked" if report.passed else "FAILED"
