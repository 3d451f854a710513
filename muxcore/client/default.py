"""The functions of `muxcore`: a client's methods, on the state directory of the environment."""

import functools
import inspect
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar, get_type_hints

from muxcore.client.client import Client
from muxcore.client.handles import Job, Launch, Run
from muxcore.model.documents import Index
from muxcore.model.events import Event
from muxcore.plugins.agents import AgentReport
from muxcore.plugins.backends import BackendReport
from muxcore.protocol import Backend, Place
from muxcore.system.paths import state_dir

P = ParamSpec("P")
R = TypeVar("R")

# The client imports these late, to start quickly. Callers may read a function's types at run time.
_TYPES = {"Place": Place} | {
    kind.__name__: kind
    for kind in (AgentReport, Backend, BackendReport, Event, Index, Job, Launch, Run)
}
_client_of = functools.lru_cache(maxsize=4)(Client)  # so that many handles share one connection


def _on_default_client(method: Callable[Concatenate[Client, P], R]) -> Callable[P, R]:
    @functools.wraps(method, assigned=("__name__", "__doc__"))
    def function(*args: P.args, **options: P.kwargs) -> R:
        return method(_client_of(state_dir()), *args, **options)

    signature = inspect.signature(method)
    parameters = list(signature.parameters.values())[1:]
    vars(function)["__signature__"] = signature.replace(parameters=parameters)
    function.__annotations__ = get_type_hints(method, localns=_TYPES)
    function.__qualname__ = function.__name__
    return function


launch = _on_default_client(Client.launch)
run = _on_default_client(Client.run)
up = _on_default_client(Client.up)
add = _on_default_client(Client.add)
retry = _on_default_client(Client.retry)
get = _on_default_client(Client.get)
events = _on_default_client(Client.events)
index = _on_default_client(Client.index)
prune = _on_default_client(Client.prune)
backends = _on_default_client(Client.backends)
load_backend = _on_default_client(Client.load_backend)
list_agents = _on_default_client(Client.list_agents)
