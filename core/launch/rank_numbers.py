"""Which rank each process in a log is, and how many ranks the launch has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod

from inferwatch.core.dialects import of_all
from inferwatch.core.dialects.dialect import Dialect
from inferwatch.core.launch.flags import is_set, whole_number
from inferwatch.core.launch.layout import MAX_RANK, Layout, flagged_sizes
from inferwatch.core.log.processes import LogProcess

_NUMBERED_BY_AGE = of_all(lambda dialect: dialect.processes.numbered_by_age)


class RankNumbers:
    def __init__(
        self,
        dialect: Dialect,
        flags: Mapping[str, str],
        facts: Mapping[str, str],
        processes: Sequence[LogProcess],
        replicas: Mapping[tuple[str, int | None], int],
    ) -> None:
        """`replicas` has, by node and pid, those that the process tree shows."""
        self._processes, self._replicas = processes, replicas
        sizes = flagged_sizes(dialect, flags)
        self._has_replicas = sizes.get("dp", 1) > 1
        # Without flags, "DP1 TP1" suggests replicas that are groups within the tensor-parallel ranks.
        shared = any(is_set(flags.get(flag)) and flags[flag] != "1" for flag in dialect.shared_ranks_flags) or (
            not flags and any(one.dp and not one.name and (one.tp or 0) >= one.dp for one in processes)
        )
        self.layout = Layout(sizes.get("tp", 1), sizes.get("pp", 1), not shared).widened(processes)
        has_workers = any(one.is_worker and one.pid is not None for one in processes)
        self._engine_works = not has_workers and self.layout.replica_size == 1 and facts.get("workers", "1") == "1"
        self._sizes_known = "arguments" in facts
        self._by_age = sorted(one.pid or 0 for one in processes if one.name in _NUMBERED_BY_AGE)
        has_engine = any(one.is_engine for one in processes)
        self.rank_0_is_unmarked = bool(self._by_age) or (self._engine_works and self._sizes_known and not has_engine)
        labels = {one.label for one in processes if one.label}  # a number is one task of a job
        elsewhere = len(labels) > 1 or any(
            one.label[:1].isdigit() or one.node or "Ray" in one.name for one in processes
        )
        self._one_machine = whole_number(flags.get(dialect.nodes_flag)) in (None, 1) and not elsewhere
        own = [sizes[axis] for axis in dialect.size_flags if axis in sizes and not (axis == "dp" and shared)]
        counts = [prod(own)] if own or (dialect.size_flags and self._sizes_known) else []
        counts.append(whole_number(facts.get("workers")) or 0)
        counts += [rank + 1 for process in processes if (rank := self.rank_of(process)) is not None]
        self.workers = max((count for count in counts if 0 < count <= MAX_RANK + 1), default=None)

    def rank_of(self, process: LogProcess, ran_the_model: bool = False) -> int | None:
        """`ran_the_model`: its stack shows a worker's code, whatever it calls itself."""
        if process.is_frontend:
            return None
        if process.is_engine:
            works = self._engine_works and (self._sizes_known or ran_the_model or process.rank is not None)
            return (process.dp or 0) if works else None
        if (rank := self.layout.rank_at(process, self._replica_of(process))) is not None:
            return rank
        if process.name in _NUMBERED_BY_AGE:
            all_seen = len(self._by_age) >= self.layout.replica_size - 1
            return self._by_age.index(process.pid or 0) + 1 if all_seen else None
        if process.is_anonymous and ran_the_model and self.rank_0_is_unmarked:
            return 0
        return None if process.device is None else self.rank_on_device(process.device)

    def _replica_of(self, worker: LogProcess) -> int | None:
        """The replicas of a dense model all number their workers from 0. Their cards follow one another."""
        by_card = worker.local_rank // self.layout.replica_size if self._has_replicas and worker.local_rank else None
        return self._replicas.get((worker.node, worker.pid), by_card)

    def rank_on_device(self, device: int) -> int | None:
        """On one machine every worker sees all GPUs, and takes the one with its own number."""
        return device if self._one_machine and 1 < self.layout.replica_size > device else None

    def rank_in_group(self, rank: int) -> int | None:
        """PyTorch counts within a process group, which is the whole launch only without stages and replicas."""
        return rank if self.layout.pp == 1 and (self.workers or 0) <= self.layout.tp > rank else None

    def rank_of_pid(self, pid: int) -> int | None:
        return next((self.rank_of(process) for process in self._processes if process.pid == pid), None)
