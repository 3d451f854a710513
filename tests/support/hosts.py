"""Other machines for tests: each is a real sshd on loopback, with a HOME and a state of its own."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import threading

from muxcore.testing import require, unavailable, wait_until

# sshd takes the login shell from the system's accounts. This puts the test's shell in its place.
_SSHD = """
ListenAddress 127.0.0.1:{port}
HostKey {keys}/host
AuthorizedKeysFile {keys}/user.pub
Banner {home}/banner
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
PermitUserRC no
SetEnv HOME={home}
ForceCommand exec {home}/login
"""
_LOGIN = """#!/bin/sh
cd {home} && echo "$SSH_ORIGINAL_COMMAND" >> commands
exec env -i HOME={home} PATH={path} SHELL={bash} TERM="$TERM" LANG=C.UTF-8 {marks} \\
    TMUX_TMPDIR={home} XDG_RUNTIME_DIR={home} {shell} -c "$SSH_ORIGINAL_COMMAND"
"""
_SSH = """
Host {name}
    HostName 127.0.0.1
    Port {port}
    IdentityFile {keys}/user
    IdentitiesOnly yes
    IdentityAgent none
    HostKeyAlias test-host
    UserKnownHostsFile {keys}/known
    KexAlgorithms curve25519-sha256
    BatchMode yes
"""


def listener():
    return socket.create_server(("127.0.0.1", 0))


def name_host(sandbox, name, port):
    """Make `--host name` lead to that port."""
    keys = sandbox.home / "keys"
    sandbox.write(
        "ssh_config", sandbox.read("ssh_config") + _SSH.format(name=name, port=port, keys=keys)
    )
    os.environ["MUXCORE_SSH"] = f"ssh -F {sandbox.home}/ssh_config"


class Host:
    def __init__(self, sandbox, name, shell="bash"):
        require("ssh", shell)
        self.name, self.home, keys = name, sandbox.home / name, sandbox.home / "keys"
        self._sshd = shutil.which("sshd", path="/usr/sbin") or unavailable("sshd is not installed")
        if not keys.exists():
            keys.mkdir()
            for key in ("host", "user"):
                subprocess.run(
                    ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", keys / key], check=True
                )
            sandbox.write("keys/known", f"test-host {sandbox.read('keys/host.pub')}")
        with listener() as free:
            self.port = free.getsockname()[1]
        path = f"{sandbox.home}/bin:{os.path.dirname(sys.executable)}:/usr/bin:/bin"
        marks = " ".join(f"{key}=1" for key in os.environ if key.startswith("MUXCORE_TEST_SANDBOX"))
        facts = {"home": self.home, "keys": keys, "path": path, "marks": marks, "port": self.port}
        login = _LOGIN.format(**facts, shell=shutil.which(shell), bash=shutil.which("bash"))
        sandbox.write(f"{name}/login", login).chmod(0o755)
        sandbox.write(f"{name}/sshd_config", _SSHD.format(**facts))
        sandbox.write(f"{name}/banner", "Welcome!\n")
        sandbox.write(f"{name}/.bash_profile", f"PATH={path}\n")
        for talkative in (".tcshrc", ".config/fish/config.fish"):
            sandbox.write(f"{name}/{talkative}", "echo '{}'; echo -n 'no newline'\n")
        (self.home / ".local/share/fish/generated_completions").mkdir(parents=True)
        name_host(sandbox, name, self.port)
        self.start()

    def start(self):
        log = self.home / "sshd.log"
        log.write_text("")
        self.process = subprocess.Popen(
            [self._sshd, "-D", "-E", log, "-f", self.home / "sshd_config"]
        )
        wait_until(lambda: "listening" in log.read_text(), "sshd to listen")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def read(self, name):
        return (self.home / name).read_text() if (self.home / name).exists() else ""


class Line:
    """A relay in front of a host, whose connections can be cut."""

    def __init__(self, sandbox, name, host):
        self._listener, self._host, self._open = listener(), host, []
        self.cut_at = None  # cut once, instead of passing on the piece of traffic with this number
        self.pieces = 0
        self.stays_down = False
        self.loses_replies = False  # until the next cut
        name_host(sandbox, name, self._listener.getsockname()[1])
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        while self._open:
            with contextlib.suppress(OSError, IndexError):
                self._open.pop().shutdown(socket.SHUT_RDWR)
        self.loses_replies = False

    def close(self):
        self._open.append(self._listener)
        self.cut()
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while near := self._listener.accept()[0]:
                if self.stays_down and self.cut_at is None:
                    near.close()
                    continue
                self._open += [
                    near,
                    far := socket.create_connection(("127.0.0.1", self._host.port)),
                ]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                self.pieces += 1
                if self.cut_at is not None and self.pieces > self.cut_at:
                    self.cut_at = None
                    self.cut()
                if not (self.loses_replies and source.getpeername()[1] == self._host.port):
                    target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)
