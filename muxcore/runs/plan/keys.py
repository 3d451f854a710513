"""Every key of a plan. The parser and the JSON Schema are both made from these tables."""

from typing import get_args

from muxcore.model.plans import OnFail, OnInterrupt
from muxcore.protocol import Place
from muxcore.runs.plan import values
from muxcore.runs.plan.values import Keys, Schema, schema_of

MOST_PARALLEL = 200

READY: Keys = {
    "port": (values.count(1, 65535), "Ready once this TCP port of localhost takes connections"),
    "output": (values.pattern, "Ready once a line of its output matches this regular expression"),
    "command": (values.command, "Ready once this command succeeds"),
}

STEP: Keys = {
    "name": (values.name, "Unique in its job"),
    "command": (values.command, "A list of arguments, or a string for sh -c"),
    "agent": (values.name, "The agent whose plugin builds the command, and continues it"),
    "prompt": (values.text, "What the agent is asked"),
    "args": (values.words, "More arguments for the agent's command"),
    "interactive": (values.boolean, "Messages are typed at it. An agent is done when its turn is"),
    "verify": (values.command, "A command that must pass too"),
    "ready": (values.table(READY, may_be_empty=False), "Makes the step a service"),
    "cwd": (values.text, "Its directory, relative to the job's"),
    "env": (values.variables, "Variables, on top of the job's"),
    "timeout": (values.limit, "For each launch; for a service, until it is ready"),
    "start_timeout": (values.limit, "For the pane's shell to start the command (60s)"),
    "gate": (values.boolean, "Wait for an idle shell before typing (true)"),
    "retries": (values.count(0, 1000), "Further tries after a failure (0)"),
    "retry_delay": (values.delay, "The wait before each retry (0)"),
    "on_fail": (values.choice(*get_args(OnFail)), "A retry restarts, or is told what failed"),
    "on_interrupt": (values.choice(*get_args(OnInterrupt)), "What becomes of a lost command"),
    "on_park": (values.text, "Advice, shown as the action if the job parks here"),
    "continue_with": (values.command_with_message, "The command that goes on, with a message"),
    "transcript": (values.text, "The agent's record, by which a lost step is judged"),
}

JOB: Keys = {
    "name": (values.name, "Unique, and with no colon"),
    "each": (values.items, "One job for each of these items, which takes the place of {item}"),
    "needs": (values.words, "Jobs that must first be done, or services that must be ready"),
    "cwd": (values.text, "Its directory, relative to the plan"),
    "worktree": (values.text, "A branch. The job runs in a git worktree of its own, on that"),
    "env": (values.variables, "Variables for its steps"),
    "queue": (values.name, "In a fleet, the queue of the workers that may run it"),
    "step": (values.tables("[[job.step]]", schema_of(STEP)), "Its steps, in order"),
}

TOP: Keys = {
    "parallel": (values.count(1, MOST_PARALLEL), "Jobs at once, not counting services (1)"),
    "backend": (values.text, "The multiplexer, unless --backend was given for this run"),
    "place": (values.choice(*get_args(Place)), "Where panes open"),
    "session": (values.name, "The multiplexer's session in which panes open"),
    "notify": (values.command, "Run for a parked job, a blocked agent and the run's end"),
    "defaults": (values.table(STEP), "Step keys, for every step that does not set them"),
    "job": (values.tables("[[job]]", schema_of(JOB, "name", "step")), "The jobs"),
}


def json_schema() -> Schema:
    dialect = "http://json-schema.org/draft-07/schema#"
    return {"$schema": dialect, "title": "A muxcore plan", **schema_of(TOP, "job")}
