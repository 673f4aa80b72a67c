"""What is known at one moment: all that the screen and the outputs see. Immutable; `None` means "not read".

Log text in here is free of control characters. It may still look like markup.
"""

from __future__ import annotations

from typing import Literal, get_args

from msgspec import Struct

from inferwatch.core.events import FIRST_SERVER, Episode, Frame, Gpu, ServedModel
from inferwatch.core.launch.layout import Layout
from inferwatch.core.launch.phases import Phase
from inferwatch.core.series import Trend

LAST_LINES = 12  # that are kept of each process
State = Literal["starting", "ready", "stopped", "failed", "unknown"]
STATES: tuple[State, ...] = get_args(State)
Category = Literal[
    "gpu-memory",
    "kv-cache",
    "host-resource",
    "collective",
    "gpu-fault",
    "driver",
    "compile",
    "dependency",
    "model",
    "download",
    "config",
    "hang",
    "crash",
]
# "alike": it failed by itself, in the origin's way. "suspect": it was silent while the others waited for it.
Blame = Literal["origin", "alike", "knock-on", "suspect"]
# Warnings under which "no failure so far" would mislead.
RESTARTED, UNREADABLE, LAST_ERROR = "restarted", "log-unreadable", "last-error"
REQUESTS_FAILING = "requests-failing"
Limit = Literal[
    "idle", "headroom", "batch-limit", "kv-cache", "prefill", "decode", "host-cpu", "offloaded", "straggler", "stalled"
]
Origin = Literal["logged", "measured", "estimated"]


class View(Struct, frozen=True, kw_only=True):
    """A part of a snapshot."""


class LogLine(View, frozen=True, kw_only=True):
    number: int
    text: str  # without wrappers and prefixes
    source: str = ""
    node: str = ""


class Fix(View, frozen=True, kw_only=True):
    """Advice that is a change of flags or variables."""

    say: str
    set: dict[str, str] = {}  # by flag, as in "--max-model-len"; a switch has the empty value
    unset: tuple[str, ...] = ()
    environment: dict[str, str] = {}
    container: dict[str, str] = {}  # options of `docker run`, as in "--shm-size"
    command: tuple[str, ...] | None = None  # the launch's own, with the change; may hold secrets

    def has_same_change(self, other: Fix) -> bool:
        return all(getattr(self, name) == getattr(other, name) for name in ("set", "unset", "environment", "container"))


class Cause(View, frozen=True, kw_only=True):
    rule: str
    category: Category
    title: str  # why, in our words
    text: str  # as logged, 1000 characters at most
    advice: tuple[str, ...] = ()
    rank: int | None = None
    line: int | None = None  # None when it was seen outside the log
    source: str = ""
    node: str = ""
    phase: Phase | None = None
    summary: str = ""  # one sentence: which rank, which line, why, and who followed
    evidence: tuple[LogLine, ...] = ()  # the origin's own lines; number 0 is not from the log
    fixes: tuple[Fix, ...] = ()
    time: float | None = None


class Notice(View, frozen=True, kw_only=True):
    """A warning. It never changes the state."""

    rule: str
    title: str
    line: int | None = None
    rank: int | None = None
    advice: tuple[str, ...] = ()
    evidence: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()
    time: float | None = None  # of its line in the log


class Finding(View, frozen=True, kw_only=True):
    """Worth knowing, and no cause for alarm: a slow path, wasted memory, a known place to get stuck."""

    rule: str
    title: str
    line: int | None = None
    rank: int | None = None
    count: int = 1
    chosen: bool = False  # the user asked for it with a flag
    advice: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()
    evidence: tuple[str, ...] = ()


class Bottleneck(View, frozen=True, kw_only=True):
    """What limits a ready server now."""

    rule: Limit
    title: str
    evidence: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()


class Memory(View, frozen=True, kw_only=True):
    """Where one rank's memory went. No byte is in two parts."""

    weights_bytes: int | None = None
    kv_cache_bytes: int | None = None
    activations_bytes: int | None = None
    graphs_bytes: int | None = None
    other_bytes: int | None = None  # the rank's own, and none of the above
    origins: dict[str, Origin] = {}  # of each part that is known, by its name without "_bytes"


class Capacity(View, frozen=True, kw_only=True):
    kv_cache_tokens: int | None = None  # of one engine
    max_concurrency: float | None = None  # requests of the full context that the cache holds
    context_tokens: int | None = None
    batch_limit: int | None = None  # requests that one engine runs at once
    typical_request_tokens: float | None = None  # the mean of those served so far
    typical_concurrency: float | None = None


class StartupStep(View, frozen=True, kw_only=True):
    """A part of the start whose length the server logged."""

    name: str
    seconds: float
    rank: int | None = None  # the slowest, where ranks differ
    cause: str = ""
    advice: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()


class PhaseSpan(View, frozen=True, kw_only=True):
    phase: Phase
    seconds: float | None = None  # so far, for the current one
    usual_seconds: float | None = None  # in the last launch of this model and layout


class StackGroup(View, frozen=True, kw_only=True):
    """Ranks that are in the same place."""

    ranks: tuple[int, ...]
    doing: str  # in words
    frames: tuple[Frame, ...] = ()  # innermost first
    waits: bool = False
    moving: bool = False
    seconds: float | None = None  # for which they have been seen there
    kernel: str = ""  # what /proc says of the first


class Stacks(View, frozen=True, kw_only=True):
    time: float | None = None  # None for a dump in a log
    line: int | None = None
    summary: str = ""
    suspects: tuple[int, ...] = ()
    groups: tuple[StackGroup, ...] = ()
    advice: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()
    unread: str = ""  # why some have no frames, and what would allow them


class KvCounts(View, frozen=True, kw_only=True):
    rank: int | None = None
    stored: int = 0
    removed: int = 0
    cleared: int = 0
    missed: int = 0
    malformed: int = 0


class RankView(View, frozen=True, kw_only=True):
    """A pane: a worker rank or, where the server has devices but no ranks, a device."""

    rank: int
    node: str = ""
    device: str | None = None  # "CUDA0", "GPU.1": set when this is a device and no rank
    pid: int | None = None
    phase: Phase | None = None
    progress: float | None = None  # of loading weights, 0 to 1
    progress_estimated: bool = False
    shards: tuple[int, int] | None = None  # done, total
    weights_bytes: int | None = None  # as logged
    blame: Blame | None = None
    error: LogLine | None = None
    evidence: tuple[LogLine, ...] = ()
    last_lines: tuple[LogLine, ...] = ()
    last_line_time: float | None = None  # None when not seen live
    memory: Memory = Memory()
    # The rest is not from the log.
    alive: bool | None = None
    gpu: int | None = None  # index on its node
    used_bytes: int | None = None  # of the card, by this rank
    peak_bytes: int | None = None
    history: tuple[int | None, ...] = ()  # of `used_bytes`, oldest first
    rss_bytes: int | None = None
    cpu_cores: float | None = None


class ProcessView(View, frozen=True, kw_only=True):
    """A process of the server that is no rank."""

    role: Literal["API server", "engine"]
    pid: int
    node: str = ""
    cpu_cores: float | None = None
    rss_bytes: int | None = None


class EngineView(View, frozen=True, kw_only=True):
    name: str
    running: float | None = None
    waiting: float | None = None
    kv_cache_ratio: float | None = None
    generated_tokens_per_second: float | None = None


class RequestErrors(View, frozen=True, kw_only=True):
    """The latest run of failed requests in the log."""

    by_status: dict[str, int] = {}
    message: str | None = None  # the commonest


class Serving(View, frozen=True, kw_only=True):
    """Rates of tokens are over `rate_seconds`, and all that is about requests over `window_seconds`."""

    running: float | None = None
    waiting: float | None = None
    prompt_tokens_per_second: float | None = None
    generated_tokens_per_second: float | None = None
    first_token_p50_seconds: float | None = None
    first_token_p99_seconds: float | None = None
    between_tokens_p50_seconds: float | None = None
    between_tokens_p99_seconds: float | None = None
    kv_cache_ratio: float | None = None
    prefix_hit_ratio: float | None = None
    preemptions: float | None = None
    draft_acceptance_ratio: float | None = None
    source: Literal["metrics", "log", "status"] = "metrics"
    rate_seconds: float | None = None
    window_seconds: float | None = None
    requests_per_second: float | None = None
    errors_per_second: float | None = None
    errors_by_status: dict[str, float] = {}
    finish_reasons: dict[str, float] = {}
    joules_per_token: float | None = None  # of its cards, for each token generated
    engines: tuple[EngineView, ...] = ()
    # Means. These and the quantiles, which are estimates from buckets, stay when no request comes.
    first_token_mean_seconds: float | None = None
    between_tokens_mean_seconds: float | None = None
    queue_mean_seconds: float | None = None
    prefill_mean_seconds: float | None = None
    decode_mean_seconds: float | None = None
    request_mean_seconds: float | None = None
    prompt_mean_tokens: float | None = None
    output_mean_tokens: float | None = None
    latency_age_seconds: float | None = None  # of their newest request; None: they are over all since the start

    @property
    def latencies_are_current(self) -> bool:
        return self.latency_age_seconds is not None and self.latency_age_seconds <= (self.window_seconds or 0)


class LogView(View, frozen=True, kw_only=True):
    source: str
    node: str = ""
    path: str | None = None
    lines: int = 0
    backlog_ratio: float | None = None  # how far we are through what was there already; None once through
    catching_up: bool = False  # old lines are still being read, so the state may be that of long ago
    ended: bool = False
    unavailable: str | None = None  # why, and how to get it


class ServerView(View, frozen=True, kw_only=True):
    key: str = FIRST_SERVER
    launch: int = 0  # rises with each new launch under this key
    earlier_failures: int = 0  # how many of those launches were seen to fail
    kind: str | None = None  # "vllm", …
    version: str | None = None
    model: str | None = None
    flags: dict[str, str] = {}  # by snake_case name, from the command line and the log; may hold secrets
    facts: dict[str, str] = {}  # what the dialect's `facts` found
    state: State = "unknown"
    phase: Phase | None = None
    phases: tuple[PhaseSpan, ...] = ()  # those reached, in order
    elapsed_seconds: float | None = None  # since the launch began; stands still once it has ended
    ready_seconds: float | None = None  # how long it took to get ready
    workers: int | None = None
    layout: Layout = Layout()  # how its ranks are numbered
    ranks: tuple[RankView, ...] = ()
    cause: Cause | None = None
    settled: bool = False  # the server has given up or is gone, so the verdict will hardly change
    first_error: LogLine | None = None
    last_lines: tuple[LogLine, ...] = ()  # of any process
    last_line_time: float | None = None
    warnings: tuple[Notice, ...] = ()
    url: str | None = None
    logs: tuple[LogView, ...] = ()
    findings: tuple[Finding, ...] = ()
    capacity: Capacity = Capacity()
    host_memory: Memory = Memory()  # what a server with devices keeps in the host's RAM
    startup: tuple[StartupStep, ...] = ()
    request_errors: RequestErrors | None = None
    stacks: Stacks | None = None
    ready_time: float | None = None
    end_time: float | None = None
    # The rest is not from the log.
    pid: int | None = None
    command: tuple[str, ...] = ()
    environment: dict[str, str] = {}
    packages: dict[str, str] = {}
    system: dict[str, str] = {}
    listening: tuple[str, ...] = ()  # "host:port" of its own TCP sockets on this machine
    is_one_of_many: bool = False  # while it serves, it is read less often
    exited: bool = False
    exit_code: int | None = None
    seconds_left: float | None = None  # until ready; an estimate
    serving: Serving | None = None
    serving_stale: bool = False
    more_figures: str | None = None  # how to start it so that it has metrics, where it is seen to have none
    bottleneck: Bottleneck | None = None
    is_silent: bool = False  # it should be getting on, and shows no sign of it, so its stacks are worth reading
    served_models: tuple[ServedModel, ...] = ()
    processes: tuple[ProcessView, ...] = ()
    trends: dict[str, Trend] = {}  # by `series.ServerFigure`
    timeline: tuple[Episode, ...] = ()
    kv_events: tuple[KvCounts, ...] = ()
    past: str | None = None  # "last worked on Tuesday; since then …"


class GpuView(View, frozen=True, kw_only=True):
    index: int
    node: str = ""
    card: Gpu
    peak_bytes: int | None = None
    history: tuple[int | None, ...] = ()
    trends: dict[str, Trend] = {}  # "busy", "power", "memory"


class HostView(View, frozen=True, kw_only=True):
    node: str = ""
    total_bytes: int | None = None
    used_bytes: int | None = None
    stale: bool = False
    gpu_note: str = ""  # why it shows no GPU, or not all
    cpu_ratio: float | None = None
    cpu_pressure_ratio: float | None = None


class CollectorView(View, frozen=True, kw_only=True):
    name: str
    node: str = ""
    ok: bool = True
    stale: bool = False
    detail: str = ""
    duration_seconds: float | None = None


class Snapshot(View, frozen=True, kw_only=True):
    time: float = 0.0
    servers: tuple[ServerView, ...] = ()
    gpus: tuple[GpuView, ...] = ()
    hosts: tuple[HostView, ...] = ()
    collectors: tuple[CollectorView, ...] = ()
    news: tuple[str, ...] = ()  # of launches that ended while nobody watched
