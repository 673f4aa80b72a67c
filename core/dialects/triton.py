"""NVIDIA Triton Inference Server, with any backend."""

from __future__ import annotations

from inferwatch.core.dialects.dialect import Dialect, MetricNames

DIALECT = Dialect(
    name="triton",
    priority=6,
    signature=r"\b(?:model_lifecycle|pinned_memory_manager|cuda_memory_manager|tritonserver|backend_model|python_be"
    r"|model_repository_manager)\.cc:\d+\]|TRITONBACKEND_|Triton Inference Server|\btritonserver\b"
    r"|triton_python_backend|error: creating server: "
    r"|\| UNAVAILABLE: (?:Internal|Not found|Invalid argument|Unavailable|Unsupported): ",
    embeds=("tensorrt-llm", "vllm", "openvino"),
    # Only the container's banner: under mpirun, every rank prints Triton's own first lines.
    launch_start=(r"^== Triton Inference Server ==",),
    phases={
        "configuring": r"^Triton Server Version |^Pinned memory pool (?:is created|disabled)|^CUDA memory pool ",
        "loading-weights": r"^loading: \S+:\d+",
    },
    ready=r"^Started (?:HTTPService|GRPCInferenceService) at ",
    stop_requested=r"^Signal \((?:2|15)\) received",
    exiting=r"^Waiting for in-flight requests to complete",
    exit_failed=r"^error: creating server: ",
    relaunch=r"^Pinned memory pool (?:is created|disabled)",
    facts=(
        r"^Triton Server Version (?P<version>\d\S*)",
        r"^Started HTTPService at (?P<host>\S+):(?P<port>\d+)",
        r"^\| server_version +\| (?P<version>\d\S*)",
        r"^(?:loading: |successfully loaded ')(?P<one_model>[^\s:']+)",
        r"LLM engine \(v[^)]+\) with config: model='(?P<model>[^']+)'",  # behind the vLLM backend
        r"^Started Metrics Service at \S+:(?P<metrics_port>\d+)",
    ),
    programs=("tritonserver",),
    command=r"^(?:\S*/)?tritonserver(?: |$)",
    flag_aliases={"http_port": "port", "http_address": "host"},
    default_port=8000,
    metrics_port=("metrics_port", 8002),
    ready_path="/v2/health/ready",
    metrics=MetricNames(
        waiting=("nv_inference_pending_request_count",),
        requests=("nv_inference_request_success",),
        # From the vLLM backend
        prompt_tokens=("vllm:prompt_tokens_total",),
        generated_tokens=("vllm:generation_tokens_total",),
        first_token_seconds=("vllm:time_to_first_token_seconds",),
        between_tokens_seconds=("vllm:time_per_output_token_seconds",),
    ),
)
