"""Ranks, as the titles of worker processes give them."""

from __future__ import annotations

from collections.abc import Collection
from functools import lru_cache

from msgspec import Struct

from inferwatch.core.dialects import DIALECTS
from inferwatch.core.events import ProcessReading
from inferwatch.core.launch.layout import Layout
from inferwatch.core.matching import patterns


class WorkerTitle(Struct):
    kind: str
    rank: int | None = None
    dp: int | None = None
    pp: int | None = None
    tp: int | None = None


@lru_cache(maxsize=512)
def parse_title(title: str) -> WorkerTitle | None:
    for dialect in DIALECTS.values():
        if dialect.worker_title and (groups := patterns.search(dialect.worker_title, title)) is not None:
            return WorkerTitle(dialect.name, **{name: int(digits[:9]) for name, digits in groups.items()})
    return None


@lru_cache(maxsize=512)
def _replica_in(title: str) -> int | None:
    found = (patterns.search(one.engine_title, title) for one in DIALECTS.values() if one.engine_title)
    return next((int(groups["dp"][:9]) for groups in found if groups), None)


def replicas_of(processes: Collection[ProcessReading]) -> dict[ProcessReading, int]:
    """For each child of a replica's engine. A worker gets its title only just before its first line."""
    engines = {one.pid: dp for one in processes if (dp := _replica_in(one.title)) is not None}
    return {one: engines[one.parent_pid] for one in processes if one.parent_pid in engines}


def titled_ranks(
    processes: Collection[ProcessReading], layout: Layout, workers: int | None
) -> dict[int, ProcessReading]:
    """The workers by rank. One that has no number yet is left out, unless it is its replica's only one."""
    titled = [(process, title) for process in processes if (title := parse_title(process.title))]
    layout, replicas = layout.widened([title for _, title in titled]), replicas_of(processes)
    ranks: dict[int, ProcessReading] = {}
    for process, title in titled:
        is_alone = layout.replica_size == 1 if process in replicas else len(titled) == 1 and workers in (None, 1)
        place = WorkerTitle(title.kind, rank=0) if is_alone and title == WorkerTitle(title.kind) else title
        if (rank := layout.rank_at(place, replicas.get(process))) is not None:
            ranks.setdefault(rank, process)  # a worker's forks bear its title, and come after it
    return ranks
