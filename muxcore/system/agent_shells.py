"""What an agent's shell tool adds to an environment. It is meant for that one command alone.

Plugins declare the names as entry points, in which `*` stands for any text:

muxcore.agent_variables       an agent's marks, ids and tokens, which are never passed on
muxcore.agent_settings.MARK   what users set too, and the agent that sets MARK overrides
"""

import fnmatch
from collections.abc import Collection, Iterable, Mapping

from muxcore.system.installed import declared, declared_under


def without_agent(env: Mapping[str, str], outer: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """`outer` has the environments of the caller's ancestors, nearest first.

    The first of them with no agent's mark has the user's own settings, which are put back.
    """
    marks = declared_under("agent_settings") & env.keys()
    overridden = {name for mark in marks for name in declared(f"agent_settings.{mark}")}
    dropped = _matching(env, overridden | declared("agent_variables"))
    kept = {name: value for name, value in env.items() if name not in dropped}
    own = next((each for each in outer if each and not marks & each.keys()), {}) if marks else {}
    return kept | {name: own[name] for name in _matching(own, overridden)}


def _matching(names: Collection[str], patterns: Collection[str]) -> set[str]:
    families = (fnmatch.filter(names, pattern) for pattern in patterns if "*" in pattern)
    return {name for name in names if name in patterns}.union(*families)
