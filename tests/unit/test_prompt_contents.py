"""What the row with the cursor says about text left at a prompt."""

import pytest

from muxcore.launches.gate import contents

LINES = {
    "empty": ["me@host:~/src$ ", "host% ", "#", "PS /home/me> ", "\u276f ", "λ", "Name: ", "Go? "],
    "text": ["me@host:~$ rm -rf ", "host% make;", "\u276f git pu", "~> echo $(date)"],
    "unsure": ["", "➜  src ", "➜  src echo >", "me$ git log > ", "[50% used] > ", "wrapped text"],
}


@pytest.mark.parametrize(
    ("line", "verdict"), [(line, verdict) for verdict, lines in LINES.items() for line in lines]
)
def test_contents(line, verdict):
    assert contents(line) == verdict
