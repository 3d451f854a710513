"""A pytest plugin: it says what a failed check requires, and which capabilities were checked.

The suite registers it. Under pytest-xdist, where the summary is printed by a process that runs no
test, add `-p muxcore.testing.report`.
"""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Callable, Generator
from typing import TypeVar

import pytest

Check = TypeVar("Check", bound=Callable[..., None])

GUIDE = "docs/writing-a-backend.md"


def rule(heading: str) -> Callable[[Check], Check]:
    """Name the section of the guide that a check enforces. Its docstring says what it requires."""

    def mark(check: Check) -> Check:
        vars(check)["rule"] = heading
        return check

    return mark


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        check = item.function if isinstance(item, pytest.Function) else None
        if check and check.__module__.startswith(__package__) and check.__doc__:
            error.add_note(_advice(check))
        raise


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    verdicts: dict[str, dict[str, str]] = defaultdict(dict)
    for outcome in ("skipped", "passed", "failed"):  # of a capability's checks, the last counts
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


def _advice(check: Callable[..., None]) -> str:
    advice = f"\nWhat the backend must do:\n{inspect.getdoc(check)}"
    if heading := getattr(check, "rule", None):
        anchor = heading.lower().replace(" ", "-")
        advice += f"\n\nBroken rule: {heading}. See muxcore's {GUIDE}#{anchor}"
    return advice


def _verdict(report: pytest.TestReport) -> str:
    if report.skipped and isinstance(report.longrepr, tuple):
        return "skipped: " + report.longrepr[2].removeprefix("Skipped: ")
    return "checked" if report.passed else "FAILED"
