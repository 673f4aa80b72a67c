"""What a dialect file says about one server.

Unless a field says otherwise, its patterns are RE2, and are searched in a line's message: what is left when wrappers,
process prefixes, the time, the level and the logger's name are gone. Anchor them with ^ where you can.
"""

from __future__ import annotations

import re
from typing import Literal

from msgspec import Struct

from inferwatch.core.events import Vendor
from inferwatch.core.launch.phases import Phase

Axis = Literal["tp", "pp", "dp"]
Doing = Literal["collective", "work", "card", "lock", "weights", "compiling", "downloading", "importing"]
# Parts for prefixes.
LEVEL = r"(?:TRACE|DEBUG|INFO|WARN(?:ING)?|ERROR|CRITICAL|FATAL)"
CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
ISO = rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{CLOCK}(?:Z| ?[+-]\d\d:?\d\d)?"
PLACE = r"[\w./<>-]{1,120}:\d{1,6}"


class Prefix(Struct, frozen=True):
    """Something that stands before a message. The pattern is for Python's `re`, so every repeat must be bounded.

    Each group is named: `level`, `stamp`, `logger`, `process`, `pid`, `host`, `rank`, `device`, `label` (a container
    or task), `child` (one model's own server), `ranks` (as in "DP1 TP0") and `library_pid`.
    """

    pattern: str
    logger: str = ""  # stands in for the group, where a prefix has neither that nor a level
    on_every_line: bool = False  # the logger marks each line of a traceback too


class ProcessNames(Struct, frozen=True):
    """How the `process` of a prefix begins."""

    frontends: tuple[str, ...] = ()
    engines: tuple[str, ...] = ()
    workers: tuple[str, ...] = ()
    rank_labels: dict[str, Axis | Literal["rank"]] = {}  # what a number follows, besides TP, PP, DP and "rank="
    numbered_by_age: str = ""  # workers of this name count from 1 by pid, and rank 0 runs in the engine


class Code(Struct, frozen=True):
    """The server's code in a traceback. Patterns are for `re`, and are searched in "FILE in FUNCTION"."""

    packages: tuple[str, ...] = ()  # a traceback that passes through none of these may be a client's
    libraries: tuple[str, ...] = ()  # other packages that come with it
    renamed: dict[str, str] = {}  # of those, by the module's name, the one that later releases require
    main_loop: str = ""  # an exception that it logs is the end of the server
    request: str = ""  # an exception here ends one request
    scheduler: str = ""  # runs requests, so the launch is past its start
    worker: str = ""
    benchmark: str = ""  # a client that ships in the server's package
    phases: dict[Phase, str] = {}
    doing: dict[Doing, str] = {}  # what a live stack with such a frame shows; core/stacks/doing.py has PyTorch's
    dump_file: str = ""  # the name of a file that its watchdog writes stacks to: groups `rank` and `pid`


class Echo(Struct, frozen=True):
    """Lines that quote a client's text. They never count."""

    line: str = ""
    raw_line: str = ""  # those of them whose text may go on over the next lines
    text_fields: tuple[str, ...] = ()  # what stands before such a text
    next_fields: tuple[str, ...] = ()  # names of the fields that can follow it


class LoadLines(Struct, frozen=True):
    """For a daemon that loads a model when a request asks for it. Its `ready` line ends a load that worked."""

    begins: str = ""  # where several models load at once, with the groups `file` and `child`
    names: str = ""  # groups `file` or `name`
    fails: str = ""  # with the group `file`, the end of any model's process, loading or not
    unloads: str = ""  # the daemon asks the process of `file` to end

    @property
    def has_children(self) -> bool:
        """True where each model has a server of its own, whose lines a prefix marks and whose end is logged."""
        return "?P<child>" in self.begins


class MetricNames(Struct, frozen=True):
    """The server's sample names for each of our figures. The first that a scrape has counts.

    "NAME label=value" takes only the series with that label.
    """

    running: tuple[str, ...] = ()
    waiting: tuple[str, ...] = ()
    kv_cache_ratio: tuple[str, ...] = ()
    prefix_hit_ratio: tuple[str, ...] = ()
    # Counters
    prompt_tokens: tuple[str, ...] = ()
    generated_tokens: tuple[str, ...] = ()
    preemptions: tuple[str, ...] = ()
    prefix_hits: tuple[str, ...] = ()
    prefix_queries: tuple[str, ...] = ()
    draft_tokens: tuple[str, ...] = ()
    accepted_tokens: tuple[str, ...] = ()
    requests: tuple[str, ...] = ()  # that have ended without an error
    # Counters that are kept apart by a label: the name, then the label
    finished: tuple[str, ...] = ()
    responses: tuple[str, ...] = ()  # to POST requests, by HTTP status
    # Histograms, named without "_bucket". Of all but the first two, only "_sum" and "_count" are read.
    first_token_seconds: tuple[str, ...] = ()
    between_tokens_seconds: tuple[str, ...] = ()
    queue_seconds: tuple[str, ...] = ()
    prefill_seconds: tuple[str, ...] = ()
    decode_seconds: tuple[str, ...] = ()
    request_seconds: tuple[str, ...] = ()
    prompt_length: tuple[str, ...] = ()
    output_length: tuple[str, ...] = ()
    # Counters of time, for a server without those histograms
    prefill_seconds_sum: tuple[str, ...] = ()
    decode_seconds_sum: tuple[str, ...] = ()
    # Labels
    repeated_by: tuple[str, ...] = ()  # series that differ only in these report the same requests
    parts_by: str = ""  # the series where this is empty is the total of those where it is not
    engine_label: str = ""  # tells data-parallel engines apart
    model_label: str = ""


class TrafficLines(Struct, frozen=True):
    """What the log says of requests."""

    # For `re`, on raw lines. Each begins with plain text, so that it is found fast.
    # Groups for how things stand: `running`, `waiting`, `kv_cache_percent`, `kv_cache_ratio`, `prompt_rate`,
    # `output_rate`. For one request: `prompt_tokens`, `generated_tokens`, `prefill_ms`, `decode_ms`; its whole time is
    # `request_minutes` + `request_seconds` + `request_ms`. `preemptions`
    # since the last such line. Empty groups as marks: `began`, `ended`, `idle`; `failed` for a request that got an
    # error, with `also_answered` if a line for `answered` follows even so.
    figures: tuple[str, ...] = ()
    answered: str = ""  # a request was answered
    # Markers, as the other patterns are.
    refused: str = ""  # a request got an error: groups `status` and, without its query, `route`
    error: str = ""  # why: group `message`, or `also_answered` if a line for `answered` follows even so
    probe_failed: str = ""  # a request that holds nothing of a client's, such as a health check, got HTTP 500
    own_polling: str = ""  # a request of ours


class MemoryLines(Struct, frozen=True):
    """Lines with sizes, in groups named for the parts: `weights`, `kv_cache`, `activations`, `graphs` and `other`.

    `unit` is that of all sizes in the line, and `device` the owner where that is not the writer. A later size replaces
    an earlier one with the same `label`; sizes with different labels add up, and so does a group that ends in `_2`.

    Sizes that are no part: `checkpoint` (the files); `consumed` (the weights and `other` together); `free_before` and
    `free_after` (the weights); `graphs_estimate` (counted in `activations`, unless a line has `graphs_apart`).
    """

    states: tuple[str, ...] = ()
    adds: tuple[str, ...] = ()  # each such line is one more buffer
    model_file: str = ""  # group `file`: what follows is about this file, and replaces what was said of it before
    shown_with: str = ""  # the flag that makes it log them, where it does not by default


# Uvicorn's access log, which the Python servers share.
UVICORN_ANSWERED = r'"POST /\S{1,200} HTTP/[\d.]{1,3}\\?" (?:\x1b\[\d\dm)?2\d\d'
UVICORN_FAILED = r'"POST /\S{1,200} HTTP/[\d.]{1,3}\\?" (?:\x1b\[\d\dm)?[45]\d\d(?P<failed>)'
UVICORN_REFUSED = r'"POST (?P<route>/[^\s?]*)\S* HTTP/[\d.]+" (?P<status>[45]\d\d)'
UVICORN_PROBE_FAILED = r'"GET /(?:health|v1/models) HTTP/[\d.]+" 500'
UVICORN_POLLED = (
    r'"GET /(?:(?:prometheus/)?metrics/?|v1/models|v1/loads\S*|health|ready|kv_event_sources) HTTP/[\d.]+" \d'
)

# Advice on the steps of a start, which the Python servers share.
PYTHON_IMPORTS = (
    "Each process imports the packages anew. A local disk and python -m compileall may save {half}.{unusually_long}"
)
KERNEL_CACHES = "If kernels are built at first use, keeping ~/.cache and ~/.triton saves up to {seconds}."

# Models whose every step reads all the weights. The experts of a mixture are read as tokens choose them.
DENSE_ARCHITECTURES = (
    "LlamaForCausalLM", "MistralForCausalLM", "Qwen2ForCausalLM", "Qwen3ForCausalLM", "GemmaForCausalLM",
    "Gemma2ForCausalLM", "Gemma3ForCausalLM", "PhiForCausalLM", "Phi3ForCausalLM", "GraniteForCausalLM",
    "OlmoForCausalLM", "Olmo2ForCausalLM", "Olmo3ForCausalLM",
)  # fmt: skip


class Dialect(Struct, frozen=True, kw_only=True, eq=False):
    name: str
    # Searched in the whole line. The first server to match is the one, unless a later one `embeds` it.
    signature: str
    version_word: str = ""  # stands before a version that is only a number
    priority: int = 0  # of two servers whose signatures match one line, the higher wins
    embeds: tuple[str, ...] = ()  # servers whose lines appear in its log; their phases and facts apply too
    starts: str = ""  # the one of them that it starts with the user's own flags, which advice can then name

    # The form of its lines.
    prefixes: tuple[Prefix, ...] = ()
    line_start: str = ""  # for `re`: how its lines without a record's prefix begin, to find them behind a wrapper
    logger_target: str = ""  # for `re`: ends what a record has between its level and its message
    processes: ProcessNames = ProcessNames()
    trouble_words: tuple[str, ...] = ()  # long logs are skimmed for "error" and the like, and for these
    quiet_record: str = ""  # for `re`: starts a line below the level of an error. COLOUR is an optional colour code
    rethrown: str = ""  # for `re`: a line of an exception that says only where it was passed on
    before_reason: str = ""  # plain words with which it passes on any error of a child process
    boilerplate: str = ""  # for `re`: a line of an exception that is not worth quoting
    echo: Echo = Echo()
    code: Code = Code()

    # The course of a launch.
    # Each is printed once, early in a launch. After a failure or a stop, or for a second time, it begins a new one.
    launch_start: tuple[str, ...] = ()
    relaunch: str = ""  # several processes print it, so it begins a launch only once the last one's main process ended
    phases: dict[Phase, str] = {}  # the line that shows a phase has begun
    progress: tuple[str, ...] = ()  # of loading weights: groups `done` and `total`, or `percent`
    weights_loaded: str = ""  # a rank has its weights: optional groups `size` and `unit`
    ready: str = ""
    serving: str = ""  # proof that inference works now; it withdraws a verdict
    stop_requested: str = ""  # only what a crash does not print too
    signals_own: str = ""  # it stops the group `process` itself, whose word of a signal is then no request
    exiting: str = ""  # printed on the way out, asked to or not
    exit_failed: str = ""  # after `exiting`, it shows that nobody asked
    call_failed: str = ""  # the engine hands the errors around this line to a client, and goes on
    batch_progress: str = ""  # of a script that uses the engine: at "100%", it may end at any time
    harmless_if_serving: str = ""  # a failure until a model serves; from then on it is about a spare one
    # Each named group becomes a fact that advice can quote. Known to the engine: version, model, workers, host, port;
    # `rank` and `local_rank` (the writer's); `arguments` (a dump of flags); `command` and `exported` (as pasted);
    # `devices` (a list such as "GPU.0,GPU.1"); `device` with `size` and `unit` (weights on one device);
    # `variables` (a dump of its environment).
    # `model_name` counts only where no flag names the model; `served_name` outranks it; `one_model` is one of several.
    # Of two groups in one pattern for one fact, the second ends in `_2`.
    facts: tuple[str, ...] = ()
    smallest_facts: tuple[str, ...] = ()  # each rank logs its own, and the smallest holds for all
    memory: MemoryLines = MemoryLines()
    # How long a step of the start took, in groups named as in `diagnosis/startup.py`, or `model` for all of loading it
    # and `engine` for all that follows. One writer's times add up, unless the name ends in `_total`.
    timings: tuple[str, ...] = ()
    traffic: TrafficLines = TrafficLines()
    given_flags_line: str = ""  # plain text before a dump of just those flags that the user gave
    loads_on_demand: bool = False  # it outlives a model that fails to load, and may load another
    model_loads: LoadLines = LoadLines()
    stops_by_sigkill: bool = False  # asked to stop, it kills its own processes

    # Its command line. Flags are named in snake_case, after `flag_aliases`.
    programs: tuple[str, ...] = ()
    command: str = ""  # searched in a process's command line, joined by spaces
    example_command: str = ""
    image: str = ""  # a container image, without its registry and owner
    entry_point: tuple[str, ...] = ()  # what that image runs before the arguments that follow its name
    flag_aliases: dict[str, str] = {}  # "tp": "tensor_parallel_size"
    size_flags: dict[Axis, str] = {}  # their product is the number of ranks
    shared_ranks_flags: tuple[str, ...] = ()  # with one, replicas are groups within the tensor-parallel ranks
    switches: str = ""  # for `re`: flags that take no value, so that the word after one may be the model
    negatable: str = ""  # for `re`: switches that may be on unasked, and that --no- before them turns off
    nodes_flag: str = ""
    node_flags: tuple[str, ...] = ()  # others that show a launch to span nodes
    follower_flags: dict[str, str] = {}  # flags or facts, with a pattern for the value, of a node that has no API
    followers_log_their_end: bool = False  # such a node reaches "warming-up"; otherwise its last phase varies
    remote_workers: dict[str, str] = {}  # with a flag at this value, the workers are not its children
    memory_share_flag: str = ""
    cache_bytes_flags: tuple[str, ...] = ()  # with one, the share of the card has no effect
    cache_gib_variable: str = ""  # when it is set, those flags have none either
    context_flag: str = ""
    context_variable: str = ""  # the default, where a request can choose its own context
    batch_flag: str = ""  # the most requests that run at once
    has_slots: bool = False  # its context is the whole cache, which the requests that run at once split or share
    host_weights_flag: str = ""  # above zero, it keeps weights in host RAM
    uneven_split_flags: tuple[str, ...] = ()
    telling_flags: tuple[str, ...] = ()  # those that tell launches of one model apart, besides the tensor-parallel size
    main_settings: tuple[str, ...] = ()  # the flags and facts that say most about how it runs
    variable_prefixes: tuple[str, ...] = ()  # of its environment variables

    # Its processes, devices and routes.
    engine_title: str = ""  # of the parent of one replica's workers, which may not know their `dp`
    worker_title: str = ""  # a worker's process title: groups `rank`, or `tp`, `pp` and `dp`
    device_vendors: dict[str, Vendor] = {}  # by the word before a device's number, as in "CUDA0"
    device_list: tuple[str, str] = ("", "")  # a flag that lists devices, and a pattern with the group `devices`
    integrated_first: str = ""  # under this device word, an integrated GPU has the number 0
    default_port: int | None = None
    port_variable: str = ""
    metrics_port: tuple[str, int] | None = None  # its flag and default, where the metrics have a port of their own
    models_owner: str = ""  # the `owned_by` in its /v1/models
    sleep_flag: str = ""  # with it the server sleeps when idle, and reading its metrics would wake it
    sleep_path: str = ""  # has the field `is_sleeping` where the server can sleep, and does not wake it
    metrics_path: str = "/metrics"
    ready_path: str = ""  # answers 200 only when ready, and costs the server nothing
    metrics_prove_ready: bool = False  # most servers answer while they load or warm up
    counts_tokens_each_step: bool = False  # most count them when a request ends
    kv_sources_path: str = ""  # lists its publishers of KV events
    metrics: MetricNames = MetricNames()
    more_figures: str = ""  # how to start it so that it has metrics
    # Says what it is doing where it has no metrics, and changes nothing. collectors/metrics/status.py has the forms.
    status_path: str = ""
    keep_alive_variable: str = ""  # unless this is set, it closes an idle connection within seconds
    advice: dict[str, tuple[str, ...]] = {}  # by the id of a warning, a bottleneck or a step of the start

    @property
    def is_always_a_daemon(self) -> bool:
        """It is ready before it loads any model, and logs each load."""
        return self.loads_on_demand and bool(self.model_loads.begins)

    def is_switch(self, name: str) -> bool:
        return re.fullmatch(self.switches, name) is not None

    def is_negatable(self, name: str) -> bool:
        return re.fullmatch(self.negatable, name) is not None
