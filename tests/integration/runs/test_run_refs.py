"""Which launch a step's REF names."""

import pytest
from support.plans import job, step

import muxcore


def test_a_step_means_its_command_and_a_parked_job_means_what_failed(harness):
    steps = step("a", verify="echo checked a"), step("b", verify="echo b is wrong; false")
    run = muxcore.run(harness.plan(job("j", *steps), job("k", step("c"), step("c:verify"))))
    expected = {
        f"{run.id}:j:a": "output of a",
        f"{run.id}:j:a:verify": "checked a",
        "~/plan.toml:j:b": "output of b",
        "j/a": "output of a",
        "j/a (verify)": "checked a",
        f"{run.id}:j": "b is wrong",
        f"{run.id}:k:c:verify": "output of c:verify",
    }
    assert {ref: muxcore.get(ref).logs().output.strip() for ref in expected} == expected
    assert f"`muxcore logs {run.id}:j`" in run.job("j").status().action
    assert "j/a (verify)" in harness.cli("status", "--all").stdout
    with pytest.raises(muxcore.Refused, match="no verify"):
        muxcore.get(f"{run.id}:k:c:verify:verify")
