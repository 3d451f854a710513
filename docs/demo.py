"""A real launch into a shell that starts slowly and throws away what was typed meanwhile."""

import os
import shutil
import subprocess
import time

import pexpect

from muxcore.testing import Sandbox

STARTUP = "echo 'loading plugins...'; sleep 2; discard-input; export PROJECT=ready; PS1='demo$ '"
DISCARD = "import termios; termios.tcflush(0, termios.TCIFLUSH)"


def type_after_a_delay(sandbox: Sandbox) -> None:
    print("The usual way: open a shell, wait half a second, type the command.")
    shell = pexpect.spawn("bash", cwd=str(sandbox.home))
    time.sleep(0.5)
    shell.sendline("touch ran")
    shell.expect_exact("demo$ ")
    time.sleep(0.5)
    print("  The command", "ran.\n" if (sandbox.home / "ran").exists() else "was lost.\n")
    shell.close()


def launch_with_muxcore() -> None:
    backend = "tmux" if shutil.which("tmux") else "pty"
    for line in (
        f"muxcore launch --backend {backend} --wait -- sh -c 'echo project is $PROJECT'",
        "muxcore status",
    ):
        print(f"$ {line}", flush=True)
        subprocess.run(line, shell=True, check=True)


with Sandbox() as private:
    os.chdir(private.home)
    private.python_script("discard-input", DISCARD)
    private.use_shell("bash", STARTUP)
    print(f"A private home, whose .bashrc is:\n  {STARTUP}\n")
    type_after_a_delay(private)
    launch_with_muxcore()
