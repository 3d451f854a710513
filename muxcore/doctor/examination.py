"""Every check, in the order of the report."""

from muxcore.context import Context
from muxcore.doctor import programs, state, trial
from muxcore.doctor.findings import Check, Diagnosis, from_error
from muxcore.errors import MuxcoreError
from muxcore.plugins import backends


def examine(context: Context, asked_backend: str | None, timeout: float) -> Diagnosis:
    of_state, traces = state.check_state(context.journal)
    default, outcome = _try_default_backend(context, asked_backend, timeout)
    checks = (
        *programs.check_system(),
        *of_state,
        *programs.check_backends(context.plugins, default),
        *programs.check_agents(context.plugins),
        outcome,
    )
    return Diagnosis(all(check.status != "problem" for check in checks), checks, traces)


def _try_default_backend(
    context: Context, asked: str | None, timeout: float
) -> tuple[str | None, Check]:
    default = None
    try:
        default = backends.choose(context.plugins, asked)
        backends.create(context.plugins, default)
        context.report(f"trying a launch on {default}")
        return default, trial.try_launch(context, default, timeout)
    except MuxcoreError as error:
        return default, from_error(trial.NAME, "problem", error)
