"""The one numbering of ranks: through tensor-parallel ranks first, then pipeline stages, then replicas."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Protocol

from msgspec import Struct

from inferwatch.core.dialects import with_embedded
from inferwatch.core.dialects.dialect import Axis, Dialect
from inferwatch.core.launch.flags import is_set, whole_number

MAX_RANK = 4095


class Place(Protocol):
    """What a line, a log's process or a process title says of its rank."""

    rank: int | None
    dp: int | None
    pp: int | None
    tp: int | None


def flagged_sizes(dialect: Dialect, flags: Mapping[str, str]) -> dict[Axis, int]:
    """The parallel sizes that the flags state."""
    named = (pair for member in reversed(with_embedded(dialect)) for pair in member.size_flags.items())
    return {axis: size for axis, flag in named if (size := whole_number(flags.get(flag)))}


def flagged_nodes(dialect: Dialect, flags: Mapping[str, str]) -> int:
    return whole_number(flags.get(dialect.nodes_flag)) or 1


def has_node_flags(dialect: Dialect, flags: Mapping[str, str]) -> bool:
    return any(is_set(flags.get(flag)) for flag in dialect.node_flags)


def has_remote_workers(dialect: Dialect, flags: Mapping[str, str]) -> bool:
    return any(flags.get(flag) == value for flag, value in dialect.remote_workers.items())


class Layout(Struct, frozen=True):
    tp: int = 1
    pp: int = 1
    replicas_add_ranks: bool = True

    def widened(self, places: Collection[Place]) -> Layout:
        """Large enough for all these places, whatever the flags said."""
        tp = max([self.tp, *(place.tp + 1 for place in places if place.tp is not None)])
        pp = max([self.pp, *(place.pp + 1 for place in places if place.pp is not None)])
        return Layout(tp, pp, self.replicas_add_ranks)

    @property
    def replica_size(self) -> int:
        return self.tp * self.pp

    def global_rank(self, dp: int | None, rank: int) -> int | None:
        """The rank that replica `dp` calls `rank`: an engine counts its own workers from 0."""
        if dp and self.replicas_add_ranks and rank < self.replica_size:
            rank += dp * self.replica_size
        return rank if rank <= MAX_RANK else None

    def rank_at(self, place: Place, replica: int | None = None) -> int | None:
        """`replica` is for a place that does not name its own."""
        dp = replica if place.dp is None else place.dp
        if place.tp is not None or place.pp is not None:
            return self.global_rank(dp, (place.pp or 0) * self.tp + (place.tp or 0))
        return None if place.rank is None and place.dp is None else self.global_rank(dp, place.rank or 0)
