"""A plan's file as TOML values. One that would take long to parse is refused first."""

import re
import tomllib
from typing import Any

from muxcore.errors import BadInput

LARGEST_FILE = 8 * 1024 * 1024
MOST_TABLES = 300_000  # with lists
MOST_VALUES = 1_000_000
MOST_KEY_PARTS = 8
LONGEST_WORD = 1000  # outside quotes

# The closing quotes are optional, so that a string which never ends is scanned only once.
_STRING_OR_COMMENT = re.compile(
    r'''"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]++|\\.)*+"?'''
    r"""|'''(?:[^']++|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*+""",
    re.DOTALL,
)


def parse(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise BadInput(f"{path} is over {LARGEST_FILE >> 20} MiB. Split it into several plans.")
        text = data.decode("utf-8-sig")
        if excess := _excess(_STRING_OR_COMMENT.sub("", text)):
            raise BadInput(f"{path} cannot be a plan: it has {excess}. Check the file.")
        return tomllib.loads(text)
    except OSError as error:
        raise BadInput(f"cannot read the plan {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        fault = re.sub(r"(?s)^(.{200}).+(.{60})$", r"\1...\2", str(error))  # it may quote a key
        raise BadInput(f"{path} is not valid TOML: {fault}. Correct it there.") from None


def _excess(structure: str) -> str | None:
    """What there is too much of, outside strings and comments."""
    if sum(map(structure.count, "[{.")) > MOST_TABLES:
        return f"over {MOST_TABLES:,} tables and lists"
    if sum(map(structure.count, "=,")) > MOST_VALUES:
        return f"over {MOST_VALUES:,} values"
    if re.search(rf"(?:\.[^.=,\n]*+){{{MOST_KEY_PARTS}}}", structure):
        return f"a dotted key of over {MOST_KEY_PARTS} parts"
    if re.search(rf"\b\w{{{LONGEST_WORD + 1}}}", structure):
        return f"a key or number of over {LONGEST_WORD:,} characters"
    return None
