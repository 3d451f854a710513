"""How time and memory grow with the journal. Its records are copies of real ones."""

import functools
from collections.abc import Callable, Iterator
from statistics import median

from stage import ROUNDS, Stage, compared, cost, grown, milliseconds, run, stage, write_plan

import muxcore
from muxcore.journal import Journal, events, launches, new_id


def add_launches(here: Stage, count: int) -> None:
    muxcore.launch(["true"], agent="pi").wait()
    journal = Journal(here.sandbox.state_dir)
    [record] = launches.live_and_recent(journal, 1)
    with journal.transaction():
        for launch_id in (new_id() for _ in range(count - 1)):
            journal.insert(record._replace(id=launch_id))
            (journal.root / "launches" / launch_id).mkdir()
    journal.query("PRAGMA wal_checkpoint(TRUNCATE)")


def add_events(here: Stage, count: int) -> None:
    add_launches(here, 1)
    journal = Journal(here.sandbox.state_dir)
    columns = "time, type, ref, launch, facts"
    with journal.transaction():
        while missing := count - events.bounds(journal).newest:
            sql = f"INSERT INTO events ({columns}) SELECT {columns} FROM events LIMIT ?"
            journal.query(sql, missing)


def add_jobs(here: Stage, count: int) -> str:
    """Runs of up to 2,000 jobs, each with one in flight and no driver. Gives the last one's id."""
    for first in range(0, count, 2000):
        plan = write_plan(here, min(count, 2000), 1, [here.witness], f"{first}.toml", parallel=1)
        started = muxcore.run(plan, detach=True)
        here.await_times("starts", first // 2000 + 1)
        started.drain(0)
        started.wait()
    return started.id


def history() -> Iterator[str]:
    def timings(past: int) -> dict[str, float]:
        with stage() as here:
            add_launches(here, past)
            verbs = {"status": ["status"], "launch": ["launch", "--", "true"]}
            return {verb: _median_time(*words) for verb, words in verbs.items()}

    few, many = timings(10), timings(10_000)
    for verb in few:
        yield compared(f"{verb} with 10,000 past launches", many[verb], "with 10", few[verb])


def one_job() -> Iterator[str]:
    def timings(jobs: int) -> tuple[float, float]:
        with stage() as here:
            job = muxcore.get(f"{add_jobs(here, jobs)}:j10")
            in_python = median(map(milliseconds, [job.status] * 1001))  # each is about 1 ms
            return in_python, _median_time("status", job.ref)

    for way, few, many in zip(("Python", "CLI"), timings(20), timings(2000), strict=True):
        yield compared(f"one job's state among 2,000, {way}", many, "among 20", few)


def tenfold() -> Iterator[str]:
    cases: list[tuple[str, Callable[[Stage, int], object], int, list[str]]] = [
        ("agents' records", add_launches, 50, ["status", "--all", "--json"]),
        ("jobs", add_jobs, 2000, ["status", "--all", "--json"]),
        ("events", add_events, 100_000, ["events", "--json"]),
    ]
    for noun, add, usual, words in cases:
        costs = []
        for count in (usual, 10 * usual):
            with stage() as here:
                add(here, count)
                costs.append(cost("muxcore", *words))
        yield grown(f"{' '.join(words)} with {usual:,} and {10 * usual:,} {noun}", *costs)


def _median_time(*words: str) -> float:
    return median(map(milliseconds, [functools.partial(run, "muxcore", *words)] * ROUNDS))
