"""The processes that write to a log, as their prefixes tell them apart."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable

from msgspec import Struct, field

from inferwatch.core.dialects import of_all
from inferwatch.core.launch.phases import Phase
from inferwatch.core.log.parsing import ParsedLine
from inferwatch.core.snapshot import LAST_LINES, LogLine

MAX_PROCESSES = 2048
_FRONTENDS = of_all(lambda dialect: dialect.processes.frontends)
_ENGINES = of_all(lambda dialect: dialect.processes.engines)
_WORKERS = of_all(lambda dialect: dialect.processes.workers)


class LogProcess(Struct, eq=False):
    node: str = ""
    label: str = ""
    name: str = ""
    pid: int | None = None
    rank: int | None = None
    dp: int | None = None
    pp: int | None = None
    tp: int | None = None
    device: int | None = None
    local_rank: int | None = None
    phase: Phase | None = None
    shards: tuple[int, int] | None = None
    progress: float | None = None
    weights_bytes: int | None = None
    last_lines: deque[LogLine] = field(default_factory=lambda: deque(maxlen=LAST_LINES))
    last_line_time: float | None = None
    last_number: int = 0

    @property
    def is_frontend(self) -> bool:
        return self.name.startswith(_FRONTENDS)

    @property
    def is_engine(self) -> bool:
        return self.name.startswith(_ENGINES)

    @property
    def is_worker(self) -> bool:
        if self.is_frontend or self.is_engine:
            return False
        is_named_so = "Worker" in self.name or self.name.startswith(_WORKERS)  # as in Ray's RayWorkerWrapper
        return is_named_so or (self.rank, self.dp, self.pp, self.tp) != (None,) * 4

    @property
    def is_anonymous(self) -> bool:
        return self.pid is None and not self.is_worker


class LogProcesses:
    def __init__(self, node: str) -> None:
        self._node = node
        self.known: dict[Hashable, LogProcess] = {}

    def of(self, line: ParsedLine) -> LogProcess:
        if line.pid is None:
            key: Hashable = (line.label, line.child, line.rank, line.dp, line.pp, line.tp)
        else:
            key = (line.label, line.host, line.pid)
        process = self.known.get(key)
        if process is None:
            if len(self.known) >= MAX_PROCESSES:  # the first to write are the launch's own
                self.known.popitem()
            process = self.known[key] = LogProcess(self._node, line.label, pid=line.pid)
        process.name = line.process or process.name
        if line.rank is not None:
            process.rank = line.rank
        if line.dp is not None:
            process.dp = line.dp
        if line.tp is not None or line.pp is not None:
            process.tp, process.pp = line.tp, line.pp
        if line.device is not None:
            process.device = line.device
        return process

    def of_rank(self, label: str, rank: int) -> LogProcess:
        return self.of(ParsedLine(label=label, rank=rank))
