"""A misspelt verb or flag gets a suggestion, and no flag is accepted only to be ignored."""

import pytest

from muxcore.cli import main


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("lanch -- make run", "Did you mean launch?"),
        ("--state-dir run stauts", "Did you mean status?"),
        ("xyzzy run", "there is no verb 'xyzzy'. See"),
        ("launch --nmae x -- make", "Did you mean --name?"),
        ("add night --nmae x -- make", "Did you mean --name?"),
        ("wait x --timout=5", "Did you mean --timeout?"),
        ("logs x -follow", "Did you mean --follow?"),
        ("--hots big status", "Did you mean --host?"),
        ("--json status", "no flag --json. Put a verb's flags after the verb"),
        ("--temporal x status", "no flag --temporal. Put a verb's flags after the verb"),
        ("--backend pty launch -- true", "no flag --backend. Put a verb's flags after the verb"),
        *[
            (f"{line} --temporal x", f"{line.split()[0]} cannot span a fleet")
            for line in ("answer a yes", "restore", "sleep", "attach --next", "web", "launch")
        ],
        ("add night --name x --close -- true", "--close"),
        ("add night --name x --verify a --verify b -- true", "only once"),
        ("wait x --output a --output b", "only once"),
        ("events --exec a --exec b", "only once"),
        ("events --exec=", "needs a command"),
        ("events --only wrong --only job", "'wrong'"),
        ("status x --all", "Leave one out"),
        ("status --temporal 127.0.0.1:x --state-dir d", "--state-dir"),
        ("run plan.toml --temporal 127.0.0.1:x --grace 1s", "--grace"),
    ],
)
def test_a_slip_is_named(sandbox, capsys, monkeypatch, line, said):
    monkeypatch.chdir(sandbox.home)
    assert main(line.split()) == 2
    assert said in capsys.readouterr().err


def test_every_until_counts(harness):
    done = harness.cli("wait", harness.launch("true").id, "--until", "wrong", "--until", "idle")
    assert "'wrong' is no activity" in done.stderr
