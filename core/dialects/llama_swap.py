"""llama-swap: a proxy that starts a server, mostly llama.cpp's, for the model that a request asks for."""

from __future__ import annotations

from inferwatch.core.dialects.dialect import Dialect, LoadLines

DIALECT = Dialect(
    name="llama-swap",
    priority=2,
    signature=r"llama-swap listening on |\] <[^<>]+> (?:ExitError >> |Health check passed on |process exited but not )",
    embeds=("llama.cpp",),
    starts="llama.cpp",
    launch_start=(r"^llama-swap listening on ",),
    ready=r"^llama-swap listening on |^<[^<>]+> Health check passed on ",
    serving=r'^Request \S+ "POST /\S+ HTTP/[\d.]+" 200 ',
    stop_requested=r"^Received signal (?:interrupt|terminated), shutting down",
    facts=(r"^llama-swap listening on https?://(?P<host>\S*):(?P<port>\d+)",),
    has_slots=True,
    loads_on_demand=True,
    model_loads=LoadLines(
        begins=r"^<[^<>]+> (?:Executing start command|ExitError >> exit status [1-9])",
        names=r"^<(?P<file>[^<>]+)> (?:Executing start command|ExitError)",
        fails=r"^<[^<>]+> process exited but not StateStopping",
    ),
    programs=("llama-swap",),
    command=r"^(?:\S*/)?llama-swap(?: |$)",
    default_port=8080,
    metrics_path="",
    ready_path="/health",  # its own; a route of a model would start that model
    models_owner="llama-swap",
)
