"""vLLM, from 0.6 on."""

from __future__ import annotations

from inferwatch.core.dialects._commands import EXPORT, SHORTENED_ALIKE, pasted_command, shortened
from inferwatch.core.dialects.dialect import (
    CLOCK,
    KERNEL_CACHES,
    LEVEL,
    PLACE,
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
    ProcessNames,
    TrafficLines,
)

_TAG = r"^(?:\[\w+\] )?"  # of a part of the model that is compiled by itself
_OTHER = r"(?:(?P<other>[\d.]+)|-[\d.]+)"  # below zero when another process has freed memory meanwhile

DIALECT = Dialect(
    name="vllm",
    priority=3,
    signature=r"vLLM (?:API )?server version|\((?:APIServer|ApiServer_\d+|EngineCore\w*|VllmWorker\w*"
    r"|RayWorkerWrapper|Worker_[DPT]P\w+)[ )]"
    r"|Initializing an? (?:V[01] )?LLM engine|Automatically detected platform|File \"[^\"]*[/\\]vllm[/\\]"
    r"|^(?:usage: )?(?:vllm|api_server\.py)(?: \[-h\]|: error: )"
    r"|Engine core initialization failed|\bshm_broadcast\.py:\d|exec: \"vllm\"|/bin/vllm: |vllm/vllm-openai"
    r"|cannot import name '\w+' from 'vllm['.]|No module named 'vllm['.]"
    r"|vllm serve\b|vllm\.(?:entrypoints|engine|v1)\.|(?:INFO|ERROR"
    r"|WARNING) \d\d-\d\d \d\d:\d\d:\d\d \[?[\w/]+\.py:\d+\]",
    prefixes=(
        Prefix(
            rf"(?P<level>{LEVEL}) {{1,4}}(?P<stamp>\d\d-\d\d {CLOCK}) \[?(?P<logger>{PLACE})\] ?", on_every_line=True
        ),
    ),
    processes=ProcessNames(
        frontends=("APIServer", "ApiServer"),
        engines=("EngineCore",),
        workers=("Worker", "VllmWorker"),
        rank_labels={"VllmWorker-": "rank", "EngineCore_": "dp"},
        numbered_by_age="VllmWorkerProcess",  # 0.6 and 0.7
    ),
    quiet_record=r"COLOUR(?:INFO|DEBUG|WARNING)COLOUR COLOUR[\d :.-]{14,24}COLOUR COLOUR\[[\w./:]{1,130}\]COLOUR \w",
    echo=Echo(
        line=r"^(?:Received request|Generated response|Request \S+ details)\b",
        raw_line=r"^Received request|^Generated response",
        text_fields=("prompt: ", "output: "),
        next_fields=("params", "sampling[_ ]params", "prompt_token_ids", "output_token_ids", "finish_reason"),
    ),
    code=Code(
        packages=("vllm",),
        main_loop=r" in (?:run_mp_engine|run_engine_core|worker_main|run_engine_loop|_log_task_completion"
        r"|_run_worker_process)$|multiprocessing/engine\.py in start$",
        request=r"serving\w{0,30}\.py(?! in __init__)|chat_utils\.py|api_router\.py|_parser\.py",
        scheduler=r" in (?:execute_model|run_busy_loop)$",
        worker=r"model_runner\w{0,20}\.py|[/\\]\w{0,10}worker\.py|model_loader",
        benchmark=r"[/\\](?:vllm[/\\]benchmarks[/\\]|benchmark_serving\.py)",
        doing={
            "work": r"shm_broadcast\.py in (?:acquire_read|acquire_write|dequeue|wait_until_ready)$"
            r"|engine/core\.py in _process_input_queue$|multiproc_worker_utils\.py in _run_worker_process$",
            "collective": r"(?:pynccl\w{0,10}|custom_all_reduce|\w{1,10}_communicator|symm_mem|all2all)\.py in "
            r"|parallel_state\.py in (?:_?all_\w{1,30}|broadcast\w{0,20}|barrier|recv\w{0,20}|send\w{0,20}"
            r"|in_the_same_node_as)$",
            "card": r" in (?:_to_list|_sync_device|synchronize_input_prep)$",
            "weights": r"model_loader[/\\]| in (?:load_weights|weight_loader\w{0,5})$",
            "compiling": r"vllm[/\\]compilation[/\\](?:backends|compiler_interface)\.py in compile",
        },
        dump_file=r"VLLM_STACK_DUMP_for_(?:worker_(?P<rank>\d{1,4})|\w{1,20})_(?P<pid>\d{1,9})\.log",
        phases={
            "configuring": r" in (?:create_engine_config|create_model_config)$",
            "starting-workers": r" in (?:init_device|initialize_ray_cluster)$",
            "loading-weights": r" in (?:load_model|load_weights)$",
            "profiling": r" in (?:profile_run|determine_available_memory|determine_num_available_blocks)$",
            "allocating-cache": r" in (?:initialize_(?:kv_cache|cache|from_config)|get_kv_cache_configs?)$",
            "capturing-graphs": r" in capture_model$",
            "warming-up": r" in (?:compile_or_warm_up_model|_dummy_sampler_run)$",
        },
    ),
    boilerplate=r"(?:Engine )?\w{0,30}(?:Exception|Error) caught\. Request id",  # with --log-error-stack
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
        "compiling": rf"{_TAG}(?:Using cache directory: .* for vLLM's torch.compile|Dynamo bytecode transform time"
        r"|Starting torch\.compile|Compiling a graph for|Directly load (?:the compiled graph|AOT compilation))",
        "allocating-cache": r"^Available KV cache memory|^[A-Z]PU(?: \+ host)? KV cache size|^Memory profiling takes"
        r"|^# (?:GPU|CPU|CUDA|cuda|xpu|rocm) blocks",
        "capturing-graphs": r"^Capturing (?:CUDA graph|cudagraphs|the model for CUDA graphs)",
        "warming-up": r"^Graph capturing finished|^init engine \(profile|^Warming up model for the compilation"
        r"|^Starting vLLM (?:API )?server",
    },
    progress=(r"^Loading \w+ (?:checkpoint shards|using [\w ]+)[^|]*\| *(?P<done>\d+)/(?P<total>\d+)",),
    weights_loaded=r"^(?:Model loading|Loading model weights) took (?P<size>[\d.]+) ?(?P<unit>Gi?B)"
    r"|^Loading weights took",
    ready=r"^Application startup complete",
    serving=r'"POST /(?:v1/|v2/|generate|invocations|pooling|score|rerank|classify)\S* HTTP/[\d.]+" 200'
    r"|^(?:Engine \d+: )?Avg prompt throughput: [\d.]+ tokens/s, Avg generation throughput: (?:[1-9]|0\.[1-9])"
    r"|^step:\d+ - .*\btiming_s/gen:",  # verl, which embeds the engine, has generated a batch
    stop_requested=r"^Shutting down FastAPI HTTP server|^\[shutdown\] API server: shutdown triggered"
    r"|^\[shutdown\] EngineCore: trigger received signal="
    r"|^(?:Received|Caught) (?:signal )?SIG(?:TERM|INT)\b|^Waiting up to \d+ seconds for processes to exit",
    signals_own=r"^\[shutdown\] Process manager: send sigterm to process (?P<process>\S+)",
    exiting=r"^Shutting down$|^Application shutdown complete|^\[shutdown\] MPClient: start",
    exit_failed=r'^File "[^"]*[/\\]vllm(?:[/\\]entrypoints[/\\][^"]+)?", line \d+, in <module>$',
    relaunch=r"^Automatically detected platform|^from vllm\.(?:entrypoints\.cli\.main|scripts) import main$"
    r"|: Error while finding module specification for 'vllm|\bvllm: command not found$",
    call_failed=r"^Invocation of \w+ method failed",
    batch_progress=r"^Processed prompts: +\d+%",
    facts=(
        EXPORT,
        pasted_command(r"(?:vllm serve|vllm\.entrypoints\.openai\.api_server)", "vllm-openai"),
        r"(?:^vLLM (?:API )?server|█ +) version (?P<version>\d\S*)",
        r"LLM engine \(v(?P<version>[^)]+)\) with config: (?P<arguments>.*)",
        r"^(?:non-default args: |args: Namespace)(?P<arguments>.*)",
        r"█ +model +(?P<model>\S+)",
        r"^Resolved architecture: (?P<architecture>\w+)",
        r"^Using (?:AttentionBackendEnum\.)?(?P<attention_backend>[A-Z_]+) (?:attention backend|backend\.$"
        r"|backend out of|backend \(selected)|Overriding with (?P<attention_backend_2>[A-Z_]+) out of potential",
        # From 0.35 on, a row of a table. Those of image encoders and Mamba layers name other modules.
        r"^attention +\| +\d+ \| (?P<attention_backend>\w+)[^|]*\| (?:language_)?model\.\S*layers\..*\.(?:mla_)?attn$",
        r"^Using (?P<attention_backend>[\w -]{3,40}?) backend on V1 engine"
        r"|^Using (?P<attention_backend_2>[\w ]{0,30}(?:Attention(?:-2)?|XFormers|Flash[Ii]nfer|MLA)) backend\.$",
        r"^User-specified max_model_len \(\d+\) is greater than the derived \w+ \(\w+=(?P<model_positions>\d+)",
        r"^Supported[ _]tasks: [\[(](?P<tasks>[\w', ]+?),?[\])]",
        r"^setting pause state to (?P<pause_state>\w+)",
        r"^Using (?P<gdn_prefill_backend>\w+)[\w /]{0,20} GDN prefill kernel",
        r"^Using '?(?P<moe_backend>\w+)'? \w+ MoE backend",
        r"^Chunked prefill is enabled with max_num_batched_tokens=(?P<max_num_batched_tokens>\d+)",
        r"^Using max model len (?P<max_model_len>\d+)",
        r"^Automatically detected platform (?P<platform>\w+)",
        r"UserWarning: (?P<platform>XPU) device count is zero",
        r"^world_size=(?P<workers>\d+) rank=(?P<rank>\d+)(?: local_rank=(?P<local_rank>\d+))?",
        r"^Launching (?:\d+ data parallel engine\(s\) in|vLLM \S+) (?P<headless>headless) ",
        r"^rank (?P<rank>\d+) in world size (?P<workers>\d+)",
        r"^(?:Starting vLLM (?:API )?server(?: \d+)?|Uvicorn running) on https?://(?P<host>\S+):(?P<port>\d+)",
        r"^Available KV cache memory: (?P<kv_cache_gib>-?[\d.]+) GiB",
        r"^[A-Z]PU(?: \+ host)? KV cache size: (?P<kv_cache_tokens>[\d,]+) tokens",
        r"^(?P<cache_is_fixed>Explicitly) set \(|memory for KV Cache as (?P<cache_is_fixed_2>specified) by",
        r"^(?P<takes_free_memory>Extended) KV cache to \d+ blocks \((?P<kv_cache_gib>[\d.]+) GiB",
        r"^Initializing an? .*, dtype=torch\.(?P<dtype>\w+), ",
        r"^Initializing an? .*'cudagraph_mode': <CUDAGraphMode\.(?P<graph_mode>\w+)",
        r"^# \w+ blocks: (?P<kv_cache_blocks>\d+)",
        r"Maximum concurrency for (?P<context_tokens>[\d,]+) tokens per request: (?P<max_concurrency>[\d.]+)x",
        r"^Filesystem type for checkpoints: (?P<file_system>[\w.]+)\. Checkpoint size: ",
        rf"{_TAG}(?P<compiled>Compiling) a graph for",
        rf"{_TAG}Directly (?P<compile_cache_hit>load) (?:the compiled graph|AOT)",
        rf"{_TAG}Compiling model again due to a load failure from .*, reason: (?P<recompiled_because>.+)",
        rf"{_TAG}Using cache directory: (?P<compile_cache>\S+?/torch_compile_cache)",
        rf"{_TAG}vLLM's torch\.compile cache is (?P<compile_cache_off>disabled)",
        r"^Initializing an? .*'max_cudagraph_capture_size': (?P<largest_graph>[1-9]\d*)",
    ),
    smallest_facts=("kv_cache_tokens", "max_concurrency"),
    memory=MemoryLines(
        states=(
            r"^Filesystem type for checkpoints: .* size: (?P<label>(?P<checkpoint>[\d.]+)) (?P<unit>GiB)",
            r"^(?:Model loading|Loading model weights) took (?P<weights>[\d.]+) ?(?P<unit>Gi?B)",
            r"^Available KV cache memory: (?P<kv_cache>[\d.]+) (?P<unit>GiB)",
            r"^Extended KV cache to \d+ blocks \((?P<kv_cache>[\d.]+) (?P<unit>GiB)\)",
            r"^(?:Explicitly|Auto) set \((?P<kv_cache>[\d.]+)/[\d.]+\) (?P<unit>GiB) for KV cache",
            r"reserved (?P<kv_cache>[\d.]+) ?(?P<unit>GiB) memory for KV Cache as specified",
            r"^Graph capturing finished in \d+ secs, took (?P<graphs>[\d.]+) (?P<unit>GiB)",
            # 0.6.4 and 0.6.5; then the rest of the V0 engine's
            rf"^Memory profiling results: .* non_torch_memory={_OTHER}(?P<unit>GiB) kv_cache_size=(?P<kv_cache>[\d.]+)",
            rf"^model weights take (?P<weights>[\d.]+)(?P<unit>GiB); non_torch_memory takes {_OTHER}GiB;"
            r" PyTorch activation peak memory takes (?P<activations>[\d.]+)GiB; .* is (?:(?P<kv_cache>[\d.]+)|-)",
            r"Actual usage is (?P<weights>[\d.]+) (?P<unit>GiB) for weight, (?P<activations>[\d.]+) GiB for peak"
            rf" activation, {_OTHER} GiB for non-torch memory, and (?:(?P<graphs>[\d.]+) GiB|-)",
            r"Actual usage is (?P<consumed>[\d.]+) (?P<unit>GiB) for consumed memory \(weights \+ non-torch\),"
            r" (?P<activations>[\d.]+) GiB for peak activation, and (?:(?P<graphs>[\d.]+) GiB|-)",
            r"Current kv cache memory in use is (?P<kv_cache>[\d.]+) (?P<unit>GiB)",
            r"^Estimated CUDA graph memory: (?P<graphs_estimate>[\d.]+) (?P<unit>GiB) total",
            r"^CUDA graph pool memory: .*\(actual\), (?P<graphs_estimate>[\d.]+) (?P<unit>GiB) \(estimated\)",
            r"CUDA graph memory profiling (?P<graphs_apart>is disabled|will be enabled)",
        ),
    ),
    timings=(
        r"^Time spent downloading weights for .*: (?P<download>[\d.]+) seconds",
        r"^Loading weights took (?P<weights>[\d.]+) seconds",
        r"^Model loading took [\d.]+ ?Gi?B (?:memory )?and (?P<model>[\d.]+) seconds",
        r"^torch\.compile takes (?P<compile_total>[\d.]+) s in total",
        rf"{_TAG}torch\.compile (?:and initial profiling\S* run (?:together )?)?took (?P<compile>[\d.]+) s in total",
        r"^Graph capturing finished in (?P<graphs>\d+) secs",
        r"^init engine \(profile, create kv cache, warmup model\) took (?P<engine>[\d.]+) s",
    ),
    traffic=TrafficLines(
        figures=(
            r"Avg prompt throughput: (?P<prompt_rate>[\d.]{1,12}) tokens/s, Avg generation throughput: "
            r"(?P<output_rate>[\d.]{1,12}) tokens/s, Running: (?P<running>\d{1,9}) reqs, (?:Swapped: \d{1,9} reqs, )?"
            r"(?:Waiting|Pending): (?P<waiting>\d{1,9}) reqs, (?:Deferred: \d{1,9} reqs, )?"
            r"(?:KV fetch: [^\n]{0,90}completed waiting, )?"
            r"(?:Preemptions: (?P<preemptions>\d{1,9}), )?\w{3} KV cache usage: (?P<kv_cache_percent>[\d.]{1,6})%",
            UVICORN_FAILED,
        ),
        answered=UVICORN_ANSWERED,
        refused=UVICORN_REFUSED,
        probe_failed=UVICORN_PROBE_FAILED,
        error=r"^Error with model .*message=['\"](?P<message>.+?)['\"],? type=",
        own_polling=UVICORN_POLLED,
    ),
    given_flags_line="non-default args: ",
    programs=("vllm",),
    image=r"vllm-openai(?:-\w+)?(?:[:@].*)?",
    entry_point=("vllm", "serve"),
    example_command="vllm serve MODEL",
    size_flags={"tp": "tensor_parallel_size", "pp": "pipeline_parallel_size", "dp": "data_parallel_size"},
    switches=r"(?:no|enable|disable|skip|use|allow|trust|enforce|calculate)_\w{1,60}|headless|async_scheduling|log_error_stack",
    negatable=r"enable_(?:prefix_caching|chunked_prefill)|async_scheduling",
    nodes_flag="nnodes",
    node_flags=("headless", "data_parallel_size_local", "data_parallel_start_rank", "data_parallel_rank"),
    follower_flags={"headless": "True|headless"},
    remote_workers={"distributed_executor_backend": "ray"},
    memory_share_flag="gpu_memory_utilization",
    cache_bytes_flags=("kv_cache_memory_bytes",),
    cache_gib_variable="VLLM_CPU_KVCACHE_SPACE",
    context_flag="max_model_len",
    host_weights_flag="cpu_offload_gb",
    batch_flag="max_num_seqs",
    telling_flags=("max_model_len",),
    main_settings=(
        *("dtype", "quantization", "kv_cache_dtype", "attention_backend", "gpu_memory_utilization"),
        *("tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size"),
    ),
    variable_prefixes=("VLLM_",),
    flag_aliases={
        "tp": "tensor_parallel_size",
        "pp": "pipeline_parallel_size",
        "dp": "data_parallel_size",
        "dcp": "decode_context_parallel_size",
        "pcp": "prefill_context_parallel_size",
        "dpn": "data_parallel_rank",
        "dpr": "data_parallel_start_rank",
        "dpl": "data_parallel_size_local",
        "dpa": "data_parallel_address",
        "dpp": "data_parallel_rpc_port",
        "dpb": "data_parallel_backend",
        "dph": "data_parallel_hybrid_lb",
        "dpe": "data_parallel_external_lb",
        "ep": "enable_expert_parallel",
        "n": "nnodes",
        "r": "node_rank",
        "sc": "speculative_config",
        "cc": "compilation_config",
        "ac": "attention_config",
        "asc": "api_server_count",
        "q": "quantization",
        "device_memory_utilization": "gpu_memory_utilization",
        "model_tag": "model",
        "max_seq_len": "max_model_len",
        "chunked_prefill_enabled": "enable_chunked_prefill",
        **shortened("tensor|_parallel_size", "pipeline|_parallel_size", "gpu|_memory_utilization", "max_model|_len"),
        **shortened("kv_cache_m|emory_bytes", "enable_log_r|equests", *SHORTENED_ALIKE),
    },
    command=r"^(?:\S*python[\d.]* (?:-\S+ )*)?(?:\S*/)?(?:vllm serve|vllm\.entrypoints\.\S*(?:api_server"
    r"|main serve))(?: |$)",
    engine_title=r"^VLLM::EngineCore_DP(?P<dp>\d+)",
    worker_title=r"^VLLM::Worker(?:_DP(?P<dp>\d+))?(?:_PP(?P<pp>\d+))?(?:_PCP\d+)?(?:_TP(?P<tp>\d+))?",
    default_port=8000,
    models_owner="vllm",
    metrics_prove_ready=True,
    counts_tokens_each_step=True,
    kv_sources_path="/kv_event_sources",
    more_figures="start it without --disable-log-stats",
    keep_alive_variable="VLLM_HTTP_TIMEOUT_KEEP_ALIVE",
    advice={
        "kv-cache": (
            "Make the cache hold them all: [[--kv-cache-memory-bytes {larger_cache_bytes}]], if that much is free.",
            "Make the cache hold them all: [[VLLM_CPU_KVCACHE_SPACE={larger_cache_gib}]], if that much is free.",
            "Give the cache more of the card: [[--gpu-memory-utilization {higher_utilization}]].{sized_by_share}",
            "Or store it in 8 bits, which doubles it: [[--kv-cache-dtype fp8]].",
            "Or run only as many as fit, so that none is thrown out: [[--max-num-seqs {fitting_batch}]].",
        ),
        "batch-limit": ("Run more at once: [[--max-num-seqs {larger_batch}]].",),
        "prefill": (
            "Let requests share what their prompts begin with: [[--enable-prefix-caching]].{prefix_caching_off}",
            "Read prompts in larger steps: [[--max-num-batched-tokens {larger_step}]].",
            "Put what prompts have in common at their start, or send shorter ones.",
        ),
        "pooling": (
            "Read the texts in larger steps: [[--max-num-batched-tokens {larger_step}]].",
            "Send shorter texts, or share them among more replicas.",
        ),
        "decode": (
            "CUDA graphs shorten each step: start [[without --enforce-eager]].{on_cards}",
            "A quantised checkpoint, more cards or speculative decoding make each step shorter.",
        ),
        "offloaded": ("Start [[without --cpu-offload-gb]], with more cards or a quantised checkpoint.",),
        "api-server-cpu": ("Spread the API server's work over processes: [[--api-server-count 4]].",),
        "imports": (PYTHON_IMPORTS,),
        "workers": (PYTHON_IMPORTS,),
        "compile": (
            "Keep {cache_to_keep} between launches, which saves about {saving}.",
            "Unset VLLM_DISABLE_COMPILE_CACHE, which saves about {saving} from the second start on.{cache_is_off}",
            "[[--enforce-eager]] saves all {seconds}, but serves more slowly.",
        ),
        "graphs": (
            "[[--max-cudagraph-capture-size {smaller_graph}]] saves about {half}; larger batches then run slower.",
            "[[--enforce-eager]] saves all {seconds}, but serves more slowly.",
        ),
        "weights": (
            "[[--safetensors-load-strategy prefetch]] reads ahead, and saves up to {saving}.{network_file_system}",
        ),
        "setup": ("Once its files are cached, [[HF_HUB_OFFLINE=1]] saves up to {seconds}.{from_hub}",),
        "warmup": (KERNEL_CACHES,),
    },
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
        finished=("vllm:request_success_total", "finished_reason"),
        responses=("http_requests_total", "status"),
        queue_seconds=("vllm:request_queue_time_seconds",),
        prefill_seconds=("vllm:request_prefill_time_seconds",),
        decode_seconds=("vllm:request_decode_time_seconds",),
        request_seconds=("vllm:e2e_request_latency_seconds",),
        prompt_length=("vllm:request_prompt_tokens",),
        output_length=("vllm:request_generation_tokens",),
        engine_label="engine",
        model_label="model_name",
        first_token_seconds=("vllm:time_to_first_token_seconds",),
        between_tokens_seconds=("vllm:inter_token_latency_seconds", "vllm:time_per_output_token_seconds"),
    ),
)
