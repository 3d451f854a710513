"""Finds the conflict markers that a worktree's files have gained."""

import mmap
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from muxcore.worktrees.git import Difference, Git

_USUAL_SIZE = 7
_BINARY_WITHIN = 8000  # git takes a file for binary if it has a NUL this near its start


def added(git: Git, since: str, work: Sequence[Difference], *, is_merging: bool) -> list[str]:
    """The files with a marker that they lacked at the commit `since`.

    A line of equals signs may underline a heading, so it counts only if a merge has brought it.
    """
    files = {each.path: each.old_path for each in work if each.mode.startswith("100")}
    names = "".join(f"{name}\0" for name in files)
    sizes = git.entries("check-attr", "-z", "--stdin", "conflict-marker-size", stdin=names)[2::3]

    def at(commit: str, name: str, size: int) -> Counter[bytes]:
        text = git.run("cat-file", "--filters", f"{commit}:{name}").output
        return _markers(os.fsencode(text), size)

    def has_more(name: str, size: int) -> bool:
        if not (found := _markers_of(Path(git.directory, name), size)):
            return False
        found -= at(since, files[name], size)
        if (divider := b"=" * size) in found:
            found[divider] -= at("HEAD", name, size)[divider] if is_merging else found[divider]
        return bool(+found)

    return [
        name
        for name, size in zip(files, sizes, strict=True)
        if has_more(name, int(size) if size.isdecimal() and 0 < int(size) < 1000 else _USUAL_SIZE)
    ]


def _markers_of(path: Path, size: int) -> Counter[bytes]:
    if not (path.is_file() and path.stat().st_size):
        return Counter()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        return _markers(text, size)


def _markers(text: bytes | mmap.mmap, size: int) -> Counter[bytes]:
    if b"\0" in text[:_BINARY_WITHIN]:
        return Counter()
    line = rb"(?m)(?:^|\A\xef\xbb\xbf)((?:<{%d}|>{%d}|\|{%d})(?: [^\r\n]*)?|={%d})\r?$"
    return Counter(re.findall(line % (size, size, size, size), text))
