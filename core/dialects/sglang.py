"""SGLang, from 0.4 on. A scheduler is a rank."""

from __future__ import annotations

from inferwatch.core.dialects._commands import EXPORT, SHORTENED_ALIKE, pasted_command, shortened
from inferwatch.core.dialects.dialect import (
    CLOCK,
    ISO,
    KERNEL_CACHES,
    PYTHON_IMPORTS,
    UVICORN_ANSWERED,
    UVICORN_FAILED,
    UVICORN_POLLED,
    UVICORN_PROBE_FAILED,
    UVICORN_REFUSED,
    Code,
    Dialect,
    Echo,
    MemoryLines,
    MetricNames,
    Prefix,
    TrafficLines,
)

_ARGUMENTS = r"^server_args=(?:ServerArgs\(|\{)"  # a dict from 1.0 on
_SHARDS = r"^(?:Multi-thread loading|Loading \w+ checkpoint) shards"


def _both_spellings(*names: str) -> tuple[str, ...]:
    """Exporters and gateways that refuse a colon in a name write an underscore."""
    return tuple(f"sglang{separator}{name}" for name in names for separator in ":_")


DIALECT = Dialect(
    name="sglang",
    priority=8,
    boilerplate=r"Possible solutions:|\d\. (?:set|disable|add) |Open an issue on GitHub",  # of any failed capture
    signature=r"server_args=(?:ServerArgs\(|\{'model_path')|sglang\.(?:launch_server|srt\.)|sglang serve\b"
    r"|[/\\]sglang[/\\](?:srt|launch_server|cli)|\[[\d\-: .]{8,}(?: [A-Z_]+\d+)* [DTP]P\d+(?: EP\d+)?(?: PID\d+)?\]"
    r"|^(?:usage: )?launch_server\.py(?: \[-h\]|: error: )"
    r"|fired up and ready to roll|Load weight begin\. avail mem|Scheduler hit an exception|scheduler is dead\."
    r"|(?:Prefill|Decode) batch\b.*#running-req|Received sigquit from a child",
    embeds=("vllm",),  # older releases import vLLM's layers, which log as vLLM does
    prefixes=(
        Prefix(rf"\[(?P<stamp>{ISO})(?P<ranks>(?: [A-Z_]{{2,12}}\d{{1,9}}){{1,8}})\] ?", logger="dated"),
        Prefix(rf"\[(?P<stamp>\d\d-\d\d {CLOCK})\] ", logger="dated"),  # its diffusion server leaves out the year
    ),
    line_start=rf"\[{ISO}\] (?:server_args=|INFO: {{5}})",
    echo=Echo(
        line=r"^(?:Receive|Finish)(?: OpenAI)?: obj=",
        raw_line=r"^Receive: obj=|^Finish: obj=",
        text_fields=("text=",),
        next_fields=("sampling_params", "input_ids"),
    ),
    code=Code(
        packages=("sglang",),
        libraries=("sgl-kernel",),
        renamed={"sgl-kernel": "sglang-kernel"},
        main_loop=r"managers/\w{1,60}\.py in run_\w{1,60}_process$",
        request=r"tokenizer_manager\.py",
        scheduler=r" in (?:run_batch|event_loop\w{0,20}|\w{0,9}server_warmup)$",
        benchmark=r"[/\\]bench_serving\.py",
        doing={
            "work": r" in (?:recv_requests|broadcast_pyobj|maybe_sleep\w{0,10}|self_check_during_idle|on_idle)$",
            "collective": r"(?:pynccl\w{0,10}|custom_all_reduce\w{0,10}|deepep)\.py in "
            r"|parallel_state\.py in (?:_?all_\w{1,30}|broadcast\w{0,20}|barrier|recv\w{0,20}|send\w{0,20})$",
            "card": r" in resolve_(?:last_)?batch_result$",
            "weights": r"model_loader[/\\]| in (?:load_weights|weight_loader\w{0,5})$",
            "compiling": r"deep_gemm_wrapper[/\\]compile_utils\.py",
        },
        phases={
            "starting-workers": r" in init_torch_distributed$",
            "allocating-cache": r" in init_memory_pool$",
            "capturing-graphs": r" in (?:init_cuda_graphs|init_device_graphs)$|graph_runner\.py in capture",
            "warming-up": r" in warmup$",
        },
    ),
    launch_start=(_ARGUMENTS,),
    phases={
        "configuring": _ARGUMENTS,
        "starting-workers": r"^Init (?:torch distributed|nccl|parallel) begin|^sglang is using nccl",
        "loading-weights": rf"^Load weight begin|{_SHARDS}",
        "allocating-cache": r"^Using KV cache dtype|^\w+ Cache is allocated|^Memory pool end",
        "capturing-graphs": r"^Capture [\w\- ]*graph begin|^Capturing (?:batches|num tokens)",
        "warming-up": r"^max_total_num_tokens=\d+, |^Application startup complete|^Dummy health check server started",
    },
    progress=(rf"{_SHARDS}[^|]*\| *(?P<done>\d+)/(?P<total>\d+)",),
    weights_loaded=r"^Load weight end\.(?:.*mem usage=(?P<size>[\d.]+) (?P<unit>GB))?",
    ready=r"^The server is fired up and ready to roll",  # Uvicorn is up before the warm-up, which can still fail
    serving=r'"POST /(?:v1/|generate|encode|classify|invocations)\S* HTTP/[\d.]+" 200',
    stop_requested=r"^SIGTERM received\b|^Gracefully exiting\.\.\.",
    exiting=r"^Waiting for application shutdown",
    facts=(
        EXPORT,
        r'^\S+ - "POST /(?P<pause_state>pause|continue)_generation HTTP/[\d.]+" 200',
        pasted_command(r"(?:sglang serve|sglang\.launch_server)"),
        # sgl_kernel gives the reason for its ImportError several paragraphs below it.
        r"^- ImportError: (?P<kernels_lack>lib[\w+-]+\.so[\d.]*): cannot open",
        r"^- ImportError: lib(?:cudart|cublas|cublasLt|nvrtc)\.so\.(?P<kernels_cuda>1\d): cannot open",
        r"^server_args=(?:ServerArgs)?(?P<arguments>[({].*)",
        rf"{_ARGUMENTS}'?model_path'?(?:=|: )'(?P<model>[^']+)'",
        r"^server_args=(?P<arguments_as_dict>\{)",  # it logs no version, but this form tells a recent one
        rf"{_ARGUMENTS}.* '?device'?(?:=|: )'(?P<platform>cpu|xpu|npu|hpu|musa)'",  # "cuda" is AMD's too
        r"^Attention backend not (?:explicitly )?(?:specified|set)\. Use (?P<attention_backend>\w+) backend",
        r"^Load weight end\..* dtype=torch\.(?P<dtype>\w+)",
        r"^(?P<has_no_chat_template>No) HuggingFace chat template found",
        r"^Uvicorn running on https?://(?P<host>\S+):(?P<port>\d+)",
        r"^Load weight begin\. avail mem=(?P<free_before_weights_gib>[\d.]+) GB",
        r"^Load weight end\..* type=(?P<architecture>\w+),.* avail mem=(?P<free_after_weights_gib>[\d.]+) GB",
        r"^Memory pool end\. avail mem=(?P<free_after_cache_gib>[\d.]+) GB",
        r"^KV Cache is allocated\..*#tokens: (?P<kv_cache_tokens>\d+)",
        r"^max_total_num_tokens=(?P<kv_cache_tokens>\d+), ",
        r"^max_total_num_tokens=.* max_running_requests=(?P<batch_limit>\d+), context_len=(?P<context_tokens>\d+)",
    ),
    memory=MemoryLines(
        states=(
            r"^Load weight end\.(?P<label>.*mem usage=(?P<weights>[\d.]+)) (?P<unit>GB)",
            # Up to 0.4.3, only what is free is logged.
            r"^Load weight begin\. avail mem=(?P<free_before>[\d.]+) (?P<unit>GB)",
            r"^Load weight end\..* avail mem=(?P<free_after>[\d.]+) (?P<unit>GB)$",
            r"^Capture (?P<label>[\w\- ]*graph end\..*mem usage=(?P<graphs>[\d.]+)) (?P<unit>GB)",
            r"^(?P<label>(?:Init (?:torch distributed|parallel) ends|Memory baseline taken)\..*mem usage="
            r"(?P<other>[\d.]+)) (?P<unit>GB)",
        ),
        adds=(
            r"KV Cache is allocated\..* K size: (?P<kv_cache>[\d.]+) (?P<unit>GB), V size: (?P<kv_cache_2>[\d.]+) GB",
            r"KV (?:Cache is|cache) allocated\..* KV size: (?P<kv_cache>[\d.]+) (?P<unit>GB)",
            r"^Mamba Cache is allocated\..*conv_state size: (?P<kv_cache>[\d.]+)(?P<unit>GB),"
            r" ssm_state size: (?P<kv_cache_2>[\d.]+)GB",
            r"^Mamba Cache is allocated\..*intermediate_ssm_state_cache size: (?P<kv_cache>[\d.]+)(?P<unit>GB)"
            r" intermediate_conv_window_cache size: (?P<kv_cache_2>[\d.]+)GB",
        ),
    ),
    timings=(
        r"^Init (?:torch distributed|parallel) ends\. elapsed=(?P<workers>[\d.]+) s",
        r"^Load weight end\. elapsed=(?P<weights>[\d.]+) s",
        r"^Capture [\w\- ]*graph end\..*(?:Time elapsed: |elapsed=)(?P<graphs>[\d.]+) s",
    ),
    traffic=TrafficLines(
        figures=(
            r"Decode batch[^#\n]{0,30}#running-req: (?P<running>\d{1,9}), [^\n]{0,60}?token usage: "
            r"(?P<kv_cache_ratio>[\d.]{1,6})[^(\n]{0,600}\(token/s\): (?P<output_rate>[\d.]{1,12})"
            r"[^#\n]{0,60}#queue-req: (?P<waiting>\d{1,9})",
            r"Prefill batch[^#\n]{0,30}#new-seq: \d{1,9}, #new-token: (?P<prompt_tokens>\d{1,9})"
            r"[^\n]{0,300}?#queue-req: (?P<waiting>\d{1,9})",
            r"Retract requests\. #retracted_reqs: (?P<preemptions>\d{1,9})",
            UVICORN_FAILED,
        ),
        answered=UVICORN_ANSWERED,
        refused=UVICORN_REFUSED,
        probe_failed=UVICORN_PROBE_FAILED,
        error=r"^(?:\[http_server\] )?Error(?: in request)?: (?P<message>.+)",
        own_polling=UVICORN_POLLED,
    ),
    memory_share_flag="mem_fraction_static",
    context_flag="context_length",
    host_weights_flag="cpu_offload_gb",
    batch_flag="max_running_requests",
    stops_by_sigkill=True,
    programs=("sglang",),
    size_flags={"tp": "tp_size", "pp": "pp_size", "dp": "dp_size"},
    shared_ranks_flags=("enable_dp_attention", "attn_dp_size"),
    nodes_flag="nnodes",
    followers_log_their_end=True,
    follower_flags={"node_rank": r"[1-9]\d*"},
    telling_flags=("context_length",),
    main_settings=(
        *("dtype", "quantization", "kv_cache_dtype", "attention_backend", "mem_fraction_static"),
        *("tp_size", "pp_size", "dp_size"),
    ),
    variable_prefixes=("SGLANG_", "SGL_"),
    flag_aliases={
        "model_path": "model",
        "tp": "tp_size",
        "tensor_parallel_size": "tp_size",
        "pp": "pp_size",
        "pipeline_parallel_size": "pp_size",
        "dp": "dp_size",
        "data_parallel_size": "dp_size",
        "attention_data_parallel_size": "attn_dp_size",
        "ep": "ep_size",
        "expert_parallel_size": "ep_size",
        **dict.fromkeys(shortened("tensor|_parallel_size"), "tp_size"),
        **dict.fromkeys(shortened("pipeline|_parallel_size"), "pp_size"),
        **shortened("mem_f|raction_static", "context_l|ength", *SHORTENED_ALIKE),
    },
    command=r"^(?:\S*python[\d.]* (?:-\S+ )*)?(?:\S*/)?(?:sglang\.launch_server|sglang serve)(?: |$)",
    worker_title=r"^sglang::scheduler(?:_DP(?P<dp>\d+))?(?:_PP(?P<pp>\d+))?(?:_ATTN_CP\d+)?(?:_MOE_DP\d+)?"
    r"(?:_TP(?P<tp>\d+))?",
    default_port=30000,
    ready_path="/ready",  # from 1.0 on; its /health generates a token
    models_owner="sglang",
    status_path="/v1/loads?include=core",
    more_figures="start it with --enable-metrics",
    advice={
        "kv-cache": (
            "Give the cache more of the card: [[--mem-fraction-static {higher_static_share}]].",
            "Or store it in 8 bits, which doubles it: [[--kv-cache-dtype fp8_e4m3]].",
            "Or run only as many as fit, so that none is thrown out: [[--max-running-requests {fitting_batch}]].",
        ),
        "batch-limit": ("Run more at once: [[--max-running-requests {larger_batch}]].",),
        "prefill": (
            "Let requests share what their prompts begin with: start [[without --disable-radix-cache]].",
            "Put what prompts have in common at their start, or send shorter ones.",
        ),
        "api-server-cpu": ("Spread the tokenizer's work over processes: [[--tokenizer-worker-num 4]].",),
        "imports": (PYTHON_IMPORTS,),
        "graphs": ("Half as many batch sizes (the --cuda-graph-max-bs flags) save about {half}.",),
        "warmup": (KERNEL_CACHES,),
    },
    metrics=MetricNames(
        repeated_by=("tp_rank", "pp_rank", "moe_ep_rank"),
        parts_by="priority",
        running=_both_spellings("num_running_reqs"),
        waiting=_both_spellings("num_queue_reqs"),
        kv_cache_ratio=_both_spellings("token_usage"),
        prefix_hit_ratio=_both_spellings("cache_hit_rate"),
        prompt_tokens=_both_spellings("prompt_tokens_total"),
        # The second, the only one before 0.5.7, moves only when a request ends.
        generated_tokens=_both_spellings("realtime_tokens_total mode=decode", "generation_tokens_total"),
        preemptions=_both_spellings("num_retracted_requests_total"),
        prefix_hits=_both_spellings("cached_tokens_total"),
        prefix_queries=_both_spellings("prompt_tokens_total"),
        requests=_both_spellings("num_requests_total"),
        responses=("sglang:http_responses_total", "status_code"),
        queue_seconds=_both_spellings("queue_time_seconds"),
        request_seconds=_both_spellings("e2e_request_latency_seconds"),
        prompt_length=_both_spellings("prompt_tokens_histogram"),
        output_length=_both_spellings("generation_tokens_histogram"),
        engine_label="dp_rank",
        model_label="model_name",
        first_token_seconds=_both_spellings("time_to_first_token_seconds"),
        between_tokens_seconds=_both_spellings("inter_token_latency_seconds", "time_per_output_token_seconds"),
    ),
)
