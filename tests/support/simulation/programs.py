"""Stand-ins for the commands that tests launch. Most are named after those in `support.programs`.

Each takes the world, its process and its arguments, and may return an exit status.
"""

import shlex
import signal


def sh(world, process, _dash_c, script, *arguments):
    """It knows only `;`, `||`, and "$@" or "$1" for the first argument."""
    status = 0
    for statement in script.split(";"):
        for command in statement.split("||"):
            words = [arguments[1] if w in ("$@", "$1") else w for w in shlex.split(command)]
            if (status := world.execute(process, words)) == 0:
                break
    return status


def log(world, process, name):
    world.log.append(name)
    process.terminal.print(f"output of {name}\n")


def hold(world, process, name):
    """It logs its name, and runs until `release` gives it a status."""
    world.held[name] = process
    log(world, process, name)
    world.clock.wait(lambda: name in world.released)
    return world.released[name]


def stubborn(world, process, name):
    process.ignored.add(signal.SIGTERM)
    return hold(world, process, name)


def await_release(world, _process, name):
    world.clock.wait(lambda: name in world.released)


def fail_once(world, process, name):
    log(world, process, name)
    return 3 if world.log.count(name) == 1 else 0


def note(world, _process, *words):
    """A stand-in for an agent's one-shot mode."""
    world.heard.append(words[-1])


def read_line(world, process):
    world.heard.append(process.terminal.read().removesuffix("\n"))


def editor(world, process, *holds):
    """A stand-in for a full-screen program. `holds` are releases to wait for: start, read."""
    terminal, draft = process.terminal, ""
    if "start" in holds:
        await_release(world, process, "start")
    terminal.line_mode, terminal.unread = False, ""
    terminal.print("editor is up\n> ")
    if "read" in holds:
        await_release(world, process, "read")
    while True:
        for key in terminal.read():
            if key == "\r":
                world.heard.append(draft)
                if draft == "quit":
                    return
            draft = "" if key in "\r\x15" else draft + key
        terminal.redraw_last_row(f"> {draft}")


PROGRAMS = {
    "await": await_release,
    "editor": editor,
    "exit": lambda _world, _process, status: int(status),
    "fail-once": fail_once,
    "false": lambda *_: 1,
    "forever": lambda world, _: world.clock.wait(lambda: False),
    "hang-up": lambda world, process: process.terminal.close() or world.clock.wait(lambda: False),
    "hold": hold,
    "log": log,
    "note": note,
    "read-line": read_line,
    "sh": sh,
    "sleep": lambda world, _, seconds: world.clock.sleep(float(seconds)),
    "stubborn": stubborn,
    "swallow-line": lambda _, process: process.terminal.read() and 0,
    "true": lambda *_: 0,
}
