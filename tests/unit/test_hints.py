import ast
import re
from pathlib import Path

import muxcore
from muxcore.hints import Reader, hint, launch_option, worded_for

# These speak to a person at this terminal, or about a fleet, which is on no one host.
UNADDRESSED = re.compile(r"(cli/(parser|programs)|model/options|relay/host)|temporal/")


def test_a_hint_reaches_the_readers_host_and_journal():
    with worded_for(Reader("far", "my state")):
        both = hint("abort", "it's", then=["prune", "a"])
    flags = "--host far --state-dir 'my state'"
    assert both == f"""`muxcore {flags} abort 'it'"'"'s' && muxcore {flags} prune a`"""
    assert hint("status") == "`muxcore status`"


def test_a_plans_author_is_told_of_keys():
    with worded_for(Reader(writes_plans=True)):
        assert launch_option("--timeout") == "`start_timeout`"
    assert launch_option("--timeout") == "--timeout"


def test_no_message_spells_a_command_out():
    package, found = Path(muxcore.__file__).parent, []
    for path in package.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = [node.value for node in nodes if isinstance(node, ast.Expr)]
        texts = [node for node in nodes if isinstance(node, ast.Constant)]
        spelled = [n for n in texts if "`muxcore " in str(n.value) and n not in docstrings]
        if spelled and not UNADDRESSED.search(path.as_posix()):
            found.append(path.relative_to(package).as_posix())
    assert sorted(found) == ["doctor.py", "runs/admission.py"]  # its own trial's; one for a fleet
