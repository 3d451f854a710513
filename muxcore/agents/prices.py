"""Estimates what a response cost, from the prices that come with genai-prices. Nothing is fetched.

That library takes a second and 100 MB to import. So another process, which runs this module, looks
up a model's prices, and they are kept in the state directory for a day.
"""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from muxcore.entries import Spent
from muxcore.errors import MuxcoreError
from muxcore.system.deadline import Deadline
from muxcore.system.locks import file_lock

# For each kind of token: dollars for a million, in requests with more input than each threshold.
Rates = dict[str, list[tuple[int, float]]]

_KINDS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
_KEPT_FOR = 86_400.0
_PATIENCE = 60.0
_LONGEST_NAME = 200


class Prices:
    def __init__(self, root: Path) -> None:
        self._path = root / "prices.json"
        self._known: dict[str, Rates] = {}

    def estimate(self, spent: Spent) -> float | None:
        rates = self._rates(spent.model[:_LONGEST_NAME]) if isinstance(spent.model, str) else {}
        if "input" not in rates or "output" not in rates:
            return None
        size = (spent.input or 0) + (spent.cache_read or 0) + (spent.cache_write or 0)
        counts = {kind: getattr(spent, kind) or 0 for kind in _KINDS}
        counts["cache_write"] -= spent.cache_write_1h
        cost = 0.0
        for kind, count in counts.items():
            tiers = rates.get(kind) or rates.get(kind.removesuffix("_1h")) or rates["input"]
            cost += count * next(price for start, price in reversed(tiers) if size > start)
        return cost / 1e6

    def _rates(self, model: str) -> Rates:
        if model not in self._known:
            self._known = self._stored() | self._known
        if model not in self._known:
            self._known[model] = {}
            with contextlib.suppress(MuxcoreError, OSError, ValueError, subprocess.SubprocessError):
                self._known[model] = self._looked_up(model)
        return self._known[model]

    def _stored(self) -> dict[str, Rates]:
        with contextlib.suppress(OSError, ValueError):
            if abs(time.time() - self._path.stat().st_mtime) < _KEPT_FOR:
                return dict(json.loads(self._path.read_bytes()))
        return {}

    def _looked_up(self, model: str) -> Rates:
        with file_lock(self._path.with_suffix(".lock"), Deadline().within(_PATIENCE)):
            if model not in (stored := self._stored()):
                printed = subprocess.check_output(
                    [sys.executable, "-P", "-m", __name__],
                    input=json.dumps(model).encode(),
                    stderr=subprocess.DEVNULL,
                    timeout=_PATIENCE,
                )
                stored[model] = json.loads(printed)
                (draft := self._path.with_suffix(".new")).write_text(json.dumps(stored))
                os.replace(draft, self._path)
            return stored[model]


def _published(model: str) -> Rates:
    import genai_prices  # slow

    provider, _, name = model.rpartition("/")
    try:
        found = genai_prices.calc_price(genai_prices.Usage(), name, provider_id=provider or None)
    except LookupError:
        return _published(name) if provider else {}
    rates = {}
    for kind in _KINDS:
        if (price := getattr(found.model_price, f"{kind}_mtok", None)) is not None:
            tiers = [(tier.start, float(tier.price)) for tier in getattr(price, "tiers", ())]
            rates[kind] = [(-1, float(getattr(price, "base", price))), *tiers]
    return rates


if __name__ == "__main__":
    print(json.dumps(_published(json.load(sys.stdin))))
