"""The private, headless server that holds the panes of callers who are not in WezTerm."""

import time

from muxcore import BackendError
from muxcore.toolkit import runtime_dir, server_environment, time_limit
from muxcore_wezterm.client import Declined, Server, reason, run, turn

# The paths in it need no quoting, as `runtime_dir` promises.
_CONFIG = """return {{
  unix_domains = {{ {{ name = "muxcore", socket_path = "{socket}" }} }},
  daemon_options = {{ pid_file = "{pid}", stdout = "{log}", stderr = "{log}" }},
  automatically_reload_config = false,
  mux_enable_ssh_agent = false, -- the panes have their callers' SSH_AUTH_SOCK
}}
"""


def socket_path() -> str:
    return str(runtime_dir() / "wezterm.sock")


def ensure(deadline: float) -> Server:
    if server := Server.listening_at(socket_path()):
        return server
    with turn("start", deadline):  # a second server would unlink the first one's socket
        return Server.listening_at(socket_path()) or _start()


def _start() -> Server:
    config, pid, log = (runtime_dir() / f"wezterm.{kind}" for kind in ("lua", "pid", "log"))
    config.write_text(_CONFIG.format(socket=socket_path(), pid=pid, log=log))
    log.write_text("")
    # It insists on a first pane. This one runs no shell and ends at once; the server stays.
    argv = ["wezterm-mux-server", "--config-file", str(config), "--daemonize", "--", "true"]
    try:
        run(argv, server_environment())
    except Declined as error:
        # The lock's holder may be a server that an interrupted launch has only just started.
        if "unable to lock pid file" not in str(error):
            raise
    limit = time.monotonic() + time_limit()
    while not (server := Server.listening_at(socket_path())):
        if time.monotonic() >= limit:
            raise BackendError(
                f"wezterm-mux-server is not listening on {socket_path()}: "
                f"{reason(log.read_text(errors='replace')) or 'it gave no reason'}. "
                f"If the server named in {pid} still runs, end it and try again."
            )
        time.sleep(0.005)
    return server
