"""Stand-in backends for testing the conformance kit. Each is real tmux, most with one deliberate
fault."""

import types

import muxcore


class Sound:
    """No fault, and only the required methods."""

    def __init__(self):
        self.tmux = muxcore.load_backend("tmux")
        self.opened = []

    def split(self, request):
        self.opened.append(pane := self.tmux.split(request))
        return pane

    def send_keys(self, pane, text, *, paste=False):
        self.tmux.send_keys(self.target(pane), text, paste=paste)

    def exists(self, pane):
        return self.tmux.exists(self.target(pane))

    def close(self, pane):
        self.tmux.close(self.target(pane))

    def target(self, pane):
        return pane


class CannotTell(Sound):
    """No fault: None is a lawful answer."""

    def current_command(self, pane):
        return None


class FollowsFocus(Sound):
    def target(self, pane):
        return self.opened[-1]


class TypesEverywhere(Sound):
    def send_keys(self, pane, text, *, paste=False):
        for each in self.opened:
            super().send_keys(each, text, paste=paste)


class AlwaysIdle(Sound):
    def current_command(self, pane):
        return muxcore.CurrentCommand("bash", idle_shell=True)


class ReadsKeyNames(Sound):
    def send_keys(self, pane, text, *, paste=False):
        super().send_keys(pane, "\r" if text == "Enter" else text, paste=paste)


class CutsLongText(Sound):
    def send_keys(self, pane, text, *, paste=False):
        super().send_keys(pane, text[:4096], paste=paste)


class AlwaysBrackets(Sound):
    def send_keys(self, pane, text, *, paste=False):
        super().send_keys(pane, f"\x1b[200~{text}\x1b[201~" if paste else text)


class TrustsIds(Sound):
    def target(self, pane):
        return next(newest for newest in reversed(self.opened) if newest.id == pane.id)


def plugin_for(backend):
    @muxcore.hookimpl
    def muxcore_backend():
        return muxcore.BackendSpec(name=backend.__name__, protocol=1, create=backend)

    return types.SimpleNamespace(muxcore_backend=muxcore_backend)


plugins = types.SimpleNamespace(
    **{backend.__name__: plugin_for(backend) for backend in [Sound, *Sound.__subclasses__()]}
)
