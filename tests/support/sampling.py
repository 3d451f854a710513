"""A pytest plugin that runs only a sample of each wide matrix, unless MUXCORE_TEST_FULL=1.

    @pytest.mark.sample("claude", "pi")   on a test: the ids of the cases that run by default
    @pytest.mark.sample("test_close")     on a class: the tests that run by default
    @pytest.mark.sample("bash", of="test_open")   on a class: the cases of one inherited test

If none of the sample has been collected, all of the matrix runs. So a case that is named on the
command line always runs, and a sample that is out of date hides nothing.
"""

from collections import defaultdict

import pytest
from support.harness import FULL

# The checks of the conformance kit that matter most to a caller inside the multiplexer.
PLACEMENT_CHECKS = (
    "test_split_leaves_the_focus",
    "test_place_split_opens_beside_the_caller",
    "test_place_elsewhere_leaves_the_caller_whole",
    "test_default_place_leaves_room",
    "test_no_room",
    "test_launch_is_once",
)
# For a backend other than tmux. These need the gate, a resend, and the gate's refusal.
some_startups = pytest.mark.sample(
    "bash", "slow-discards-input", "passphrase", of="test_launch_through_startup"
)


@pytest.hookimpl(tryfirst=True)  # before -k has removed any
def pytest_collection_modifyitems(config, items):
    matrices = defaultdict(list)
    for item in [] if FULL else items:
        for node, mark in item.iter_markers_with_node("sample"):
            if mark.kwargs.get("of", item.originalname) == item.originalname:
                matrices[node.nodeid.partition("[")[0], mark.args].append(item)
    left_out = set()
    for (_, sample), cases in matrices.items():
        if chosen := [case for case in cases if _names(case) & set(sample)]:
            left_out.update(set(cases) - set(chosen))
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def _names(case):
    case_id = case.name.removeprefix(f"{case.originalname}[").removesuffix("]")
    return {case.originalname, case_id, case_id.removesuffix("-stand-in")}
