"""The templates and static files. Every value that a template shows stays text."""

import re
from contextvars import ContextVar
from pathlib import Path
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from muxcore.model.conversations import brief

ROOT = ContextVar("root", default="")  # what the request's path began with; see `access.py`

# Controls, the marks that reorder text, and the bytes that were not UTF-8.
_UNSEEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def _files(folder: str) -> dict[str, str]:
    """Read once, so that a server outlasts a reinstall."""
    paths = Path(__file__).with_name(folder).iterdir()
    return {path.name: path.read_text("utf-8") for path in paths}


def visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def link(path: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return ROOT.get() + (f"{path}?{urlencode(given, errors='replace')}" if given else path)


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)


def _shown(value: object) -> object:
    if value is None:
        return ""
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


STATIC = _files("static")
_TEMPLATES = jinja2.Environment(
    loader=jinja2.DictLoader(_files("templates")),
    autoescape=True,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(link=link, static={name: Markup(text) for name, text in STATIC.items()})
_TEMPLATES.filters["brief"] = brief
