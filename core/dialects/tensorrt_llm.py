"""TensorRT-LLM: trtllm-serve and the LLM API, with the PyTorch or the TensorRT backend."""

from __future__ import annotations

from inferwatch.core.dialects.dialect import (
    CLOCK,
    LEVEL,
    UVICORN_ANSWERED,
    UVICORN_FAILED,
    UVICORN_POLLED,
    UVICORN_PROBE_FAILED,
    UVICORN_REFUSED,
    Code,
    Dialect,
    MemoryLines,
    MetricNames,
    Prefix,
    TrafficLines,
)

_WEIGHTS = r"^Loading weights(?: concurrently)?: "

DIALECT = Dialect(
    name="tensorrt-llm",
    priority=2,
    signature=r"\[(?:TRT-LLM|TensorRT-LLM)\]|trtllm-(?:serve|build|bench)\b|[/\\]tensorrt_llm[/\\]",
    prefixes=(
        Prefix(rf"\[(?P<stamp>\d\d/\d\d/\d{{4}}-{CLOCK})\] "),
        Prefix(r"\[TRT(?:-LLM)?\] "),
        Prefix(r"\[RANK (?P<rank>\d{1,9})\] "),
        Prefix(r"\[(?P<level>[VDIWEF])\] (?:\[[a-z_]{2,12} {0,8}\] )?"),
        Prefix(rf"\[TensorRT-LLM\] ?\[(?P<level>{LEVEL})\](?:\[\d{{1,4}}\])? ?"),
    ),
    line_start=r"\[\d\d/\d\d/\d{4}-[\d:]{8}\] \[TRT|\[TensorRT-LLM\]",
    trouble_words=("[e] ", "[f] "),
    code=Code(
        packages=("tensorrt_llm",), libraries=("tensorrt",), main_loop=r"py_executor\.py in _event_loop_wrapper$"
    ),
    # Not its version: every rank prints that.
    launch_start=(r"^Using LLM with \w+ backend",),
    phases={
        "configuring": r"TensorRT[- ]LLM version: |^Using LLM with \w+ backend",
        "starting-workers": r"^rank \d+ using Mpi\w+Session|^MPI size: \d|^Refreshed the MPI local session"
        r"|^Orchestrator is creating ",
        "loading-weights": rf"{_WEIGHTS}|^Loading \w+ weights in parallel|^Prefetching |^Loaded engine size"
        r"|^Use [\d.]+ GB for model weights",
        "allocating-cache": r"^Memory usage when calculating max tokens in paged kv cache"
        r"|for max tokens in paged KV cache \(",
        "capturing-graphs": r"^Creating CUDA graph instances for|^Running CUDA graph capture for",
        "warming-up": r"^Started server process",
    },
    progress=(rf"{_WEIGHTS}.*\| *(?P<done>\d+)/(?P<total>\d+)",),
    weights_loaded=r"^Model init total|^Loaded engine size: (?P<size>\d+) (?P<unit>MiB)",
    ready=r"^Application startup complete",
    serving=r'"POST /v1/\S* HTTP/[\d.]+" 200',
    stop_requested=r"^Benchmark Shutdown called",
    exiting=r"^Waiting for application shutdown",
    facts=(
        r"TensorRT[- ]LLM version: (?P<version>\d\S*)",
        r"^MPI size: (?P<workers>\d+), ",
        r"^(?:Loading|Prefetching) (?P<model_name>/\S+)/[\w.-]+\.(?:safetensors|bin|pth)\b",
        r"^model=(?:PosixPath\()?'(?P<model>[^']+)'\)? tokenizer=",
        r"^(?P<arguments>model=\S+ tokenizer=.*)",
        r"^Model:\s+(?P<model>\S+)$",  # in trtllm-bench's summary
        r"^TRTGptModel maxSequenceLen: (?P<context_tokens>\d+)",
        r"^TRTGptModel maxBatchSize: (?P<batch_limit>\d+)",
        r"^max_seq_len=(?P<context_tokens>\d+), max_num_requests=.* max_batch_size=(?P<batch_limit>\d+)",
        r"^Uvicorn running on https?://(?P<host>\S+):(?P<port>\d+)",
        r"for max tokens in paged KV cache \((?P<kv_cache_tokens>\d+)\)",
        r"^Using (?P<kv_cache_tokens>\d+) (?:total )?tokens in paged KV cache"
        r"|^Max tokens in paged KV cache: (?P<kv_cache_tokens_2>\d+)",
        r"^Using LLM with (?P<backend>\w+) backend",
    ),
    memory=MemoryLines(
        states=(
            r"^Use (?P<weights>[\d.]+) (?P<unit>GB) for model weights",
            r"^Prefetching (?P<checkpoint>[\d.]+) ?(?P<unit>GB) checkpoint files",
            r"^Loaded engine size: (?P<weights>\d+) (?P<unit>MiB)",
            r"Allocated (?P<kv_cache>[\d.]+) (?P<unit>GiB) for max tokens in paged KV cache",
            r"^Allocate (?P<kv_cache>\d+) bytes for k/v cache",
            r"^Max tokens in paged KV cache: \d+\. Allocating (?P<kv_cache>\d+) bytes",
            r"Allocated (?P<activations>[\d.]+) (?P<unit>[MG]i?B) (?:GPU memory )?for"
            r" (?P<label>execution context|runtime buffers|decoder)",
            r"^Memory used after loading model weights \(inside torch\).*: (?P<weights>[\d.]+) (?P<unit>GiB)",
            r"^Memory dynamically allocated during inference .*: (?P<activations>[\d.]+) (?P<unit>GiB)",
            r"^Memory used outside torch .*: (?P<other>[\d.]+) (?P<unit>GiB)",
        )
    ),
    timings=(r"^Model init total -- (?P<weights_total>[\d.]+)s",),
    traffic=TrafficLines(
        figures=(UVICORN_FAILED,),
        answered=UVICORN_ANSWERED,
        refused=UVICORN_REFUSED,
        probe_failed=UVICORN_PROBE_FAILED,
        own_polling=UVICORN_POLLED,
    ),
    context_flag="max_seq_len",
    batch_flag="max_batch_size",
    advice={"batch-limit": ("Run more at once: [[--max_batch_size {larger_batch}]].",)},
    programs=("trtllm-serve",),
    size_flags={"tp": "tp_size", "pp": "pp_size"},
    main_settings=("backend", "tp_size", "pp_size"),
    variable_prefixes=("TRTLLM_", "TLLM_"),
    flag_aliases={"tensor_parallel_size": "tp_size", "pipeline_parallel_size": "pp_size"},
    command=r"^(?:\S*python[\d.]* (?:-\S+ )*)?(?:\S*/)?trtllm-serve(?: |$)",
    default_port=8000,
    models_owner="tensorrt_llm",
    metrics_path="/prometheus/metrics",  # its /metrics is JSON, and reading it empties a queue
    metrics=MetricNames(
        running=("trtllm_num_requests_running",),
        waiting=("trtllm_num_requests_waiting",),
        kv_cache_ratio=("trtllm_kv_cache_utilization",),
        prefix_hit_ratio=("trtllm_kv_cache_hit_rate",),
        prompt_tokens=("trtllm_prompt_tokens_total",),
        generated_tokens=("trtllm_generation_tokens_total",),
        draft_tokens=("trtllm_spec_decode_num_draft_tokens_total",),
        accepted_tokens=("trtllm_spec_decode_num_accepted_tokens_total",),
        queue_seconds=("trtllm_request_queue_time_seconds",),
        request_seconds=("trtllm_e2e_request_latency_seconds",),
        finished=("trtllm_request_success_total", "finished_reason"),
        model_label="model_name",
        first_token_seconds=("trtllm_time_to_first_token_seconds",),
        between_tokens_seconds=("trtllm_time_per_output_token_seconds",),
    ),
)
