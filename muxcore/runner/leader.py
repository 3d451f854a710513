"""Starts the runner of a launch that runs in its caller's own terminal. See `relay/here.py`.

On the relay's terminal there is no shell, so this process does a shell's part: it leads the
session, and gives the terminal to the runner or takes it back. Like the runner, it starts under
`python -SI` and stays resident.
"""

import fcntl
import sys
import termios

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    import signal

    from muxcore.runner import runner
else:
    import _signal as signal
    import posix as os

    import runner

FG, BG = signal.SIGUSR1, signal.SIGUSR2  # the relay's orders
AWAITED = {FG, BG, signal.SIGHUP, signal.SIGCHLD}
OUTPUT_FLAGS = 1


def main() -> None:
    """`own` is a descriptor that the command must not get. A redirection is like `1=7`."""
    folder, place, own, *redirections = sys.argv[1:]
    streams = {int(each[0]): int(each[2:]) for each in redirections}
    for descriptor in (int(own), *streams.values()):
        os.set_inheritable(descriptor, False)
    if place == "unrelayed":
        runner.main(folder, streams=streams)
    else:
        lead(folder, place == "foreground", int(own), streams)


def lead(folder: str, is_in_front: bool, outer: int, streams: dict[int, int]) -> None:
    """`outer` is the caller's terminal."""
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    modes = termios.tcgetattr(outer)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED | {signal.SIGTTOU})
    signal.signal(signal.SIGCHLD, lambda *_: None)  # or macOS drops it, although blocked
    if (job := os.fork()) == 0:
        os.setpgid(0, 0)
        if is_in_front:
            os.tcsetpgrp(0, os.getpid())
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        runner.main(folder, streams=streams)
    while (order := await_order(job)) != signal.SIGHUP:
        if order == FG and runner.foreground_group() == os.getpid():
            runner.attempt(lambda: os.tcsetpgrp(0, job))
        runner.signal_group(job, signal.SIGCONT)
    runner.signal_group(job, signal.SIGHUP)
    runner.signal_group(job, signal.SIGCONT)
    if not termios.tcgetattr(outer)[OUTPUT_FLAGS] & termios.OPOST:  # the relay was killed
        termios.tcsetattr(outer, termios.TCSANOW, modes)


def await_order(job: int) -> int:
    """Meanwhile it stops when the job stops, and exits when the job does."""
    while True:
        changed, status = os.waitpid(job, os.WNOHANG | os.WUNTRACED)
        if not changed:
            if (number := signal.sigwait(AWAITED)) != signal.SIGCHLD:
                return number
        elif os.WIFSIGNALED(status):  # the kernel now hangs up on the command
            os._exit(128 + os.WTERMSIG(status))
        else:
            runner.attempt(lambda: os.tcsetpgrp(0, os.getpid()))
            if os.WIFEXITED(status):
                os._exit(os.WEXITSTATUS(status))
            os.kill(os.getpid(), signal.SIGSTOP)
