"""vLLM, from 0.6 on."""

from __future__ import annotations

from inferwatch.core.dialects.dialect import Dialect, MetricNames

VLLM = Dialect(
    name="vllm",
    signature=r"vLLM (?:API )?server version|\((?:APIServer|ApiServer_\d+|EngineCore\w*|VllmWorker\w*"
    r"|RayWorkerWrapper|Worker_[DPT]P\w+)[ )]"
    r"|Initializing an? (?:V[01] )?LLM engine|Automatically detected platform|File \"[^\"]*[/\\]vllm[/\\]"
    r"|^(?:usage: )?(?:vllm|api_server\.py)(?: \[-h\]|: error: )"
    r"|exec: \"vllm\"|/bin/vllm: |vllm/vllm-openai"
    r"|cannot import name '\w+' from 'vllm['.]|No module named 'vllm['.]"
    r"|vllm serve\b|vllm\.(?:entrypoints|engine|v1)\.|(?:INFO|ERROR"
    r"|WARNING) \d\d-\d\d \d\d:\d\d:\d\d \[?[\w/]+\.py:\d+\]",
    launch_start=(
        r"^vLLM (?:API )?server version |█ +version \d",
        r"^non-default args: |^args: Namespace\(",
        r"^Initializing an? (?:V[01] )?LLM engine",
    ),
    phases={
        "configuring": r"^Automatically detected platform|^vLLM (?:API )?server version|█ +version \d"
        r"|^non-default args|^Resolved architecture",
        "starting-workers": r"^Initializing an? (?:V[01] )?LLM engine|^world_size=\d+ rank=|^rank \d+ in world size"
        r"|^Worker ready; awaiting tasks",
        "loading-weights": r"^Starting to load model|^Loading model from scratch|^Loading \w+ (?:checkpoint shards"
        r"|using)"
        r"|^Using model weights format",
        "profiling": r"^Encoder cache will be initialized|^Starting profile run",
        "compiling": r"^Using cache directory: .* for vLLM's torch.compile|^Dynamo bytecode transform time"
        r"|^Compiling a graph for|^Directly load (?:the compiled graph|AOT compilation)",
        "allocating-cache": r"^Available KV cache memory|^[GC]PU KV cache size|^# (?:GPU|CPU|cuda|xpu|rocm) blocks"
        r"|^Memory profiling takes",
        "capturing-graphs": r"^Capturing (?:CUDA graph|cudagraphs|the model for CUDA graphs)",
        "warming-up": r"^Graph capturing finished|^init engine \(profile|^Warming up model for the compilation"
        r"|^Starting vLLM (?:API )?server",
    },
    progress=(r"^Loading \w+ (?:checkpoint shards|using [\w ]+)[^|]*\| *(?P<done>\d+)/(?P<total>\d+)",),
    weights_loaded=r"^(?:Model loading|Loading model weights) took (?P<size>[\d.]+) ?(?P<unit>Gi?B)"
    r"|^Loading weights took",
    ready=r"^Application startup complete",
    serving=r'"POST /(?:v1/|v2/|generate|invocations|pooling|score|rerank|classify)\S* HTTP/[\d.]+" 200'
    r"|^(?:Engine \d+: )?Avg prompt throughput: [\d.]+ tokens/s, Avg generation throughput: (?:[1-9]|0\.[1-9])",
    stop_requested=r"^Shutting down FastAPI HTTP server|^\[shutdown\] API server: shutdown triggered"
    r"|^\[shutdown\] EngineCore: trigger received signal="
    r"|^(?:Received|Caught) (?:signal )?SIG(?:TERM|INT)\b",
    exiting=r"^Shutting down$|^Application shutdown complete",
    relaunch=r"^Automatically detected platform|^from vllm\.(?:entrypoints\.cli\.main|scripts) import main$"
    r"|: Error while finding module specification for 'vllm|\bvllm: command not found$",
    call_failed=r"^Invocation of \w+ method failed",
    batch_progress=r"^Processed prompts: +\d+%",
    main_loop=r" in (?:run_mp_engine|run_engine_core|worker_main|run_engine_loop|_log_task_completion"
    r"|_run_worker_process)$|multiprocessing/engine\.py in start$",
    echoes_request=r"^(?:Received request|Generated response|Request \S+ details)\b",
    echoes_raw=r"^Received request|^Generated response",
    facts=(
        r"(?:^vLLM (?:API )?server|█ +) version (?P<version>\d\S*)",
        r"LLM engine \(v(?P<version>[^)]+)\) with config: (?P<arguments>.*)",
        r"^(?:non-default args: |args: Namespace)(?P<arguments>.*)",
        r"█ +model +(?P<model>\S+)",
        r"^Resolved architecture: (?P<architecture>\w+)",
        r"^Using max model len (?P<max_model_len>\d+)",
        r"^Automatically detected platform (?P<platform>\w+)",
        r"^world_size=(?P<workers>\d+) rank=(?P<rank>\d+)",
        r"^rank (?P<rank>\d+) in world size (?P<workers>\d+)",
        r"^(?:Starting vLLM (?:API )?server(?: \d+)?|Uvicorn running) on https?://(?P<host>\S+):(?P<port>\d+)",
        r"^Available KV cache memory: (?P<kv_cache_gib>-?[\d.]+) GiB",
        r"^[GC]PU KV cache size: (?P<kv_cache_tokens>[\d,]+) tokens",
    ),
    worker_flags=("tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size"),
    flag_aliases={
        "tp": "tensor_parallel_size",
        "pp": "pipeline_parallel_size",
        "dp": "data_parallel_size",
        "q": "quantization",
        "model_tag": "model",
        "max_seq_len": "max_model_len",
    },
    command=r"^(?:\S*python[\d.]* (?:-\S+ )*)?(?:\S*/)?(?:vllm serve|vllm\.entrypoints\.\S*(?:api_server"
    r"|main serve))(?: |$)",
    worker_title=r"^VLLM::Worker(?:_DP(?P<dp>\d+))?(?:_PP(?P<pp>\d+))?(?:_PCP\d+)?(?:_TP(?P<tp>\d+))?",
    default_port=8000,
    metrics=MetricNames(
        running=("vllm:num_requests_running",),
        waiting=("vllm:num_requests_waiting",),
        kv_cache_ratio=("vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"),
        prefix_hit_ratio=("vllm:gpu_prefix_cache_hit_rate",),
        prompt_tokens=("vllm:prompt_tokens_total",),
        generated_tokens=("vllm:generation_tokens_total",),
        preemptions=("vllm:num_preemptions_total",),
        prefix_hits=("vllm:prefix_cache_hits_total", "vllm:gpu_prefix_cache_hits_total"),
        prefix_queries=("vllm:prefix_cache_queries_total", "vllm:gpu_prefix_cache_queries_total"),
        draft_tokens=("vllm:spec_decode_num_draft_tokens_total",),
        accepted_tokens=("vllm:spec_decode_num_accepted_tokens_total",),
        first_token_seconds=("vllm:time_to_first_token_seconds",),
        between_tokens_seconds=("vllm:inter_token_latency_seconds", "vllm:time_per_output_token_seconds"),
    ),
)
