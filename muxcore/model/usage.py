"""Tokens and their cost: counting each response once, adding up, and budgets."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple, Self

from muxcore.entries import Bill, Spent
from muxcore.values import Value

_MOST_IDS = 300  # the responses that a later entry can still replace


class Usage(Value):
    """What is not known is None, and never 0."""

    input: int | None = None  # without cached tokens
    output: int | None = None  # with reasoning
    cache_read: int | None = None
    cache_write: int | None = None
    cost: float | None = None  # in US dollars

    @property
    def tokens(self) -> int:
        """Those that a budget counts."""
        return (self.input or 0) + (self.output or 0) + (self.cache_write or 0)


class Total(NamedTuple):
    usage: Usage | None = None
    is_estimate: bool = False  # some of the cost comes from a list of prices

    @classmethod
    def parse(cls, stored: str | None) -> Self:
        if not stored:
            return cls()
        *figures, is_estimate = json.loads(stored)
        return cls(Usage(*figures), is_estimate)

    def stored(self) -> str | None:
        return json.dumps([*astuple(self.usage), self.is_estimate]) if self.usage else None


def added_up(totals: Iterable[Total]) -> Total:
    """The cost is unknown if that of any part is."""
    known = [(total.usage, total.is_estimate) for total in totals if total.usage]
    if not known:
        return Total()
    *counts, costs = zip(*(astuple(usage) for usage, _ in known), strict=True)
    cost = None if None in costs else round(sum(costs), 8)
    sums: list[Any] = [_sum(each) for each in counts]
    return Total(Usage(*[*sums, cost]), cost is not None and any(guess for _, guess in known))


def total_of(stored: Iterable[str | None]) -> Total:
    return added_up(map(Total.parse, stored))


class Meter:
    """Adds up responses."""

    def __init__(self) -> None:
        # Input, output, cache reads and writes, cost, and how many are unpriced and estimated.
        self._sums: list[Any] = [None, None, None, None, 0.0, 0, 0]
        self._recent: dict[str, list[Any]] = {}
        self._billed: list[Any] = [0, 0, 0, 0, 0.0]

    @property
    def total(self) -> Total:
        *counts, cost, unpriced, estimated = self._sums
        if sum(self._billed[:4]) >= (_sum(counts) or 1):
            *counts, cost, unpriced, estimated = *self._billed, 0, 0
        if not any(counts):
            return Total()
        usage = Usage(*[*counts, None if unpriced else round(cost, 8)])
        return Total(usage, bool(estimated) and not unpriced)

    def add(self, entry: Spent | Bill, estimate: Callable[[Spent], float | None]) -> None:
        if isinstance(entry, Bill):
            if None not in map(_figure, entry[:5]):
                self._billed = [a + b for a, b in zip(self._billed, entry[:5], strict=True)]
            return
        counts: list[Any] = [
            None if _figure(each) is None else int(each or 0) for each in entry[:4]
        ]
        if not any(counts):
            return  # as an agent records an error, or a response that has only begun
        own, hourly = _figure(entry.cost), int(_figure(entry.cache_write_1h) or 0)
        checked = Spent(*counts)._replace(model=entry.model, cache_write_1h=hourly)
        cost = estimate(checked) if own is None else own
        figures = [*counts, cost or 0.0, int(cost is None), int(own is None)]
        earlier = self._recent.pop(entry.id, []) if entry.id else []
        for sign, row in ((1, figures), (-1, earlier)):
            for index, figure in enumerate(row):
                if figure is not None:
                    self._sums[index] = (self._sums[index] or 0) + sign * figure
        if entry.id:
            self._recent[entry.id] = figures
            if len(self._recent) > _MOST_IDS:
                del self._recent[next(iter(self._recent))]

    def to_plain(self) -> dict[str, Any]:
        return vars(self)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        vars(meter := cls()).update(plain)
        return meter


class Budget(NamedTuple):
    tokens: int | None = None
    usd: float | None = None

    def fault(self, usage: Usage | None) -> str | None:
        """Why no more may be spent, worded to follow "its budget"."""
        if usage is None:
            return None
        if self.tokens is not None and usage.tokens >= self.tokens:
            return f"of {self.tokens:,} tokens is spent ({usage.tokens:,})"
        if self.usd is not None and usage.cost is None:
            return "in dollars cannot be measured, as its model has no known price. Give `tokens`"
        if self.usd is not None and usage.cost is not None and usage.cost >= self.usd:
            return f"of {dollars(self.usd)} is spent ({dollars(usage.cost)})"
        return None


def dollars(cost: float) -> str:
    return f"${cost:,.2f}" if cost >= 0.01 or not cost else f"${cost:.4f}"


def spell_usage(usage: Usage | None, is_estimate: bool = False) -> str:
    """Such as "12.3k tokens, ~$0.41". The tilde marks an estimate."""
    if usage is None:
        return ""
    cost = spell_cost(usage, is_estimate)
    return f"{_short(usage.tokens)} tokens" + (f", {cost}" if cost else "")


def spell_cost(usage: Usage | None, is_estimate: bool = False) -> str:
    return "" if usage is None or usage.cost is None else "~" * is_estimate + dollars(usage.cost)


def _short(count: int) -> str:
    if count >= 999_950:
        return f"{count / 1e6:.1f}M"
    return f"{count / 1e3:.1f}k" if count >= 1000 else str(count)


def _sum(counts: Sequence[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _figure(value: object) -> float | None:
    """A record can hold anything."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if 0 <= value < 1e15 else None
