"""llama.cpp's llama-server. It has devices, not ranks."""

from __future__ import annotations

from inferwatch.core.dialects._commands import EXPORT, pasted_command
from inferwatch.core.dialects.dialect import Dialect, Echo, LoadLines, MemoryLines, MetricNames, Prefix, TrafficLines

_SERVER = r"^(?:main|srv +\S+): "  # later builds name the component, and cut the function's name to 12 characters
_UPTIME = r"\d{1,6}\.\d\d\.\d{3}\.\d{3}"
_BUILD = r"^(?:build(?:_info)?:|(?:cmn +\S+ )?common_params_print_info: build) b?"
_GPU = r"(?:CUDA|ROCm|SYCL|Vulkan|Metal|MTL|CANN|MUSA|OpenCL|OPENVINO)\d*"
# As in "load_tensors: CUDA0", "CPU_Mapped" or "CUDA_Host". The function tells a projector's buffer from the model's.
_OWNER = r"^(?P<label>\w+: +(?P<device>[A-Z][A-Za-z]*\d*(?:_Host)?)\w*) +"
# Not Strix Halo (gfx1151), which people use beside a card on purpose.
_SMALL_APU = r"(?:AMD Radeon(?:\(TM\))? \d{3}M\b|[^,]+, gfx(?:90c|103[35-7]|1103|115[023])\b)"
_AMD_CARD = r"(?:(?:AMD )?(?:Radeon(?:\(TM\))? (?i:RX|Pro|VII)|Instinct)|[^,]+, gfx(?:9[45]\d|103[0-2]|110[0-2]|12))"

DIALECT = Dialect(
    name="llama.cpp",
    version_word="build",
    priority=1,
    signature=r"\b(?:llama_model_load\w*|llama_context|llama_init_from_\w+|llama_new_context_with_model"
    r"|llama_kv_cache\w*"
    r"|common_(?:init|download|chat|fit)_\w+|load_tensors|llm_load_\w+|ggml_(?:cuda|vulkan|metal|sycl|backend|gallocr)\w*"
    r"|gguf_init_from_file\w*): |\bbuild: \d+ \([0-9a-f]+\) with |(?:^|\d [IWED] )(?:srv|slot|cmn) +[\w()]+: "
    r"|\bsystem_info: n_threads = |\] build info \| tid=|\bbuild_info: b\d+-[0-9a-f]+"
    r"|\bllama-server\b|\bload_backend: loaded |GGML_ASSERT|ggml-\w+\.(?:cu|cpp):\d+|^\d+\.\d\d\.\d{3}\.\d{3} [IWE] "
    r"|^error while handling environment variable \"LLAMA_|^error: the supplied chat template is not supported"
    r"|^error: invalid argument: \S+\.gguf$|^failed to create cache directory: \S*llama\.cpp"
    r"|^error while handling argument \"|^error: invalid argument: -|main: (?:exiting due to|server is listening on)",
    prefixes=(
        Prefix(rf"(?P<stamp>{_UPTIME}) (?P<level>[IWED])(?: |$)"),
        # In router mode, each model's own server is marked with its port. Its clock is not the router's.
        Prefix(rf"\[ ?(?P<child>\d{{4,5}})\](?: {_UPTIME} (?P<level>[IWED]))?(?: |$)"),
        Prefix(r"(?P<level>[IWED]) (?=\w{1,40}_\w{1,40}: |(?:srv|slot|cmn) )"),  # without timestamps
        Prefix(r"\.{3,200}(?=[A-Za-z/])"),  # its progress, which ends in no line feed
    ),
    line_start=r"\[ ?\d{4,5}\] |(?:[IWED] )?(?:(?:llama|llm|ggml|gguf|common|load|print)_\w{1,40}|main|build"
    r"|(?:srv|slot|cmn) {1,12}[\w()]{1,40}): |error while handling argument|error: invalid argument: -",
    trouble_words=tuple(f"{digit} e " for digit in range(10)),
    quiet_record=r"COLOUR\d{1,6}\.\d\d\.\d{3}\.\d{3}COLOUR COLOUR[DIW] COLOUR\w",
    echo=Echo(
        r"^srv +\S+: (?:request|response|converted request): +[{\[]"
        r"|^slot +\S+ id .* \| (?:next token|prompt token)"
        r"|^data stream, to_send: |^Parsing input with format |^Parsed message: ",
    ),
    launch_start=(
        rf"{_BUILD}\d|\] build info \|",
        r"^(?:cmn +\S+ )?\w+_info: verbosity = ",
        # Most builds list their devices first, once for each backend.
        *(rf"^ggml_cuda_init: (?:found \d+|failed to initialize) {backend}" for backend in ("CUDA", "ROCm")),
        r"^ggml_vulkan: Found \d",
    ),
    phases={
        "configuring": rf"{_BUILD}\d|\] build info \||_info: verbosity = |^system[_ ]info: |^ggml_\w+_init: found "
        rf"|^load_backend: loaded ",
        "downloading": r"^common_download_file\w*: (?:downloading|trying to download)",
        "loading-weights": rf"{_SERVER}loading model|^llama_model_loader: loaded meta data",
        # Not "constructing llama_context": --fit builds trial contexts, with empty buffers, before it loads anything.
        "allocating-cache": r"^llama_\w+: +\S+ +(?:KV|RS|output) buffer size = +(?:[1-9]|0\.0[1-9]|0\.[1-9])"
        r"|^llama_context: n_ctx_(?:per_)?seq \(",  # all that recent builds say of it by default
        "warming-up": rf"warming up the model with an empty run|{_SERVER}initializing(?: slots)?, n_slots",
    },
    # "HTTP server is listening" comes before the model loads.
    ready=rf"{_SERVER}(?:(?:router )?server is listening on|listening on |model loaded$)"
    r"|\] (?:model loaded|HTTP server listening) \|",
    serving=r"^srv +\S+: (?:done )?request: POST /\S*(?:completions?|embeddings?|infill|messages"
    r"|responses) \S+ 200|^slot +print_timing: |\] request \|.* status=200 method=.POST.",
    stop_requested=r"^Received second interrupt",
    exiting=r"^srv +\S+: \S+: cleaning up before exit",
    exit_failed=rf"{_SERVER}exiting due to ",
    model_loads=LoadLines(  # in router mode
        begins=r"^srv +\S+: spawning server instance with name=(?P<file>.+) on port (?P<child>\d+)",
        fails=rf"^srv +\S+: instance name=(?P<file>.+) exited with status |{_SERVER}exiting due to ",
        unloads=r"^srv +\S+: stopping model instance name=(?P<file>.+)",
    ),
    facts=(
        EXPORT,
        pasted_command(r"llama-server(?:\.exe)?", r"llama\.cpp:server"),  # it logs no flags
        rf"{_BUILD}(?P<version>\d+)(?:.* with (?P<built_with>.+))?",
        r"^Device \d+: (?P<card>[^,]+), (?:compute capability (?P<capability>[\d.]+)|(?P<capability_2>gfx\w+))",
        r"^ggml_vulkan: 0 = (?P<card>[^|]+) \|",
        r"^- (?:CUDA|ROCm|Vulkan|SYCL)0 *: (?P<card>.+) \(\d+ MiB, ",
        rf"^Device (?P<integrated_gpu>\d+): {_SMALL_APU}",
        rf"^Device (?P<discrete_gpu>\d+): {_AMD_CARD}",
        r"^ggml_vulkan: \d+ = .*\| uma: (?:(?P<shares_ram>1)|(?P<has_own_memory>0))",
        r"^Device 0: (?P<shares_ram>NVIDIA GB10|[^,]+, gfx115\d)",
        # A fact with the name of a flag shows how that flag stands.
        r"^llama_\w+: (?:flash_attn += (?P<flash_attn>\w+)|n_ubatch += (?P<ubatch_size>\d+)"
        r"|n_batch += (?P<batch_size>\d+))",
        r"^llama_\w+: .*size += .* K \((?P<cache_type_k>\w+)\): .* V \((?P<cache_type_v>\w+)\): ",
        r"^error: the (?P<template_is_given>supplied) chat template is not supported",
        r"Flash Attention was auto, set to (?P<flash_attn>\w+)",
        r"^system_info: n_threads = (?P<threads>\d+)",
        r"^(?:print_info: file type|llm_load_print_meta: model ftype) += (?:all )?(?P<file_type>\w+(?: - [A-Z]\w+)?)",
        r"\] build info \|.* build=(?P<version>\d+)",  # ik_llama.cpp keeps the old form of lines
        r"\] initializing slots \|.* n_slots=(?P<batch_limit>\d+)",
        r"\] new slot \|.* n_ctx_slot=(?P<slot_tokens>\d+)",
        r'\] HTTP server listening \|.* port="(?P<port>\d+)"',
        r"^srv +load_model: loading model '(?P<model>[^']+)'",
        r"[Rr]unning with SSL: key = (?P<ssl_key>.+), cert = (?P<ssl_certificate>.+)",
        r"HTTP server is listening, hostname: (?P<host>\S+), port: (?P<port>\d+)",
        rf"{_SERVER}(?:router )?(?:server is )?listening on https?://(?P<host>\S+):(?P<port>\d+)",
        rf"^(?:llm_)?load_tensors: +(?P<device>{_GPU})(?:_Mapped)? (?:model )?buffer size = +(?P<size>[\d.]+)"
        rf" (?P<unit>MiB)",
        r"^(?:llm_)?load_tensors: offloaded (?P<gpu_layers>\d+)/(?P<layers>\d+) layers",
        r"^load_tensors: loading model tensors, .*\(mmap = (?P<mapped>true|false)",
        r"error loading model: unable to allocate (?P<full_device>\S+) buffer",
        r"^llama_\w+: n_ctx += (?P<context_tokens>\d+)",
        r"^llama_\w+: n_ctx += (?P<kv_cache_tokens>\d+)",
        r"^llama_\w+: n_ctx_(?:per_)?seq += (?P<slot_tokens>\d+)",
        r"^slot .*\| new slot,? n_ctx(?:_slot)? = (?P<slot_tokens>\d+)",
        rf"{_SERVER}initializing(?: slots)?, n_slots = (?P<batch_limit>\d+)",
        r"n_slots = \d+, n_ctx_slot = (?P<slot_tokens>\d+)(?:, kv_unified = '(?P<slots_share_cache>true|false)')?",
        r"using n_parallel = \d+ and kv_unified = (?P<slots_share_cache>true)",
        r"^llama_\w+: n_seq_max += (?P<batch_limit>\d+)",
        r"^(?:print_info|llm_load_print_meta): general\.name += (?P<model_name>.+)",
        r"^ggml_\w+_init: found (?P<cards>[1-9]\d*) (?P<gpu_found>\w+) devices",
        r"^(?:ggml_vulkan: )?Found (?P<cards>[1-9]\d*) (?P<gpu_found>Vulkan|SYCL) devices",
        rf"^- (?P<gpu_found>{_GPU}) *: |: using device (?P<gpu_found_2>{_GPU}) ",
    ),
    memory=MemoryLines(
        states=(
            r"^(?:print_info: file|llm_load_print_meta: model) size += (?P<checkpoint>[\d.]+) (?P<unit>[MG]iB)",
            rf"{_OWNER}compute buffer size = +(?P<activations>[\d.]+) (?P<unit>MiB)",
        ),
        adds=(
            rf"{_OWNER}(?:model |LoRA )?buffer size = +(?P<weights>[\d.]+) (?P<unit>MiB)",  # once a file
            rf"{_OWNER}(?:KV|RS) buffer size = +(?P<kv_cache>[\d.]+) (?P<unit>MiB)",
        ),
        model_file=r"^llama_model_loader: loaded meta data with .* from (?P<file>.+?) \(version",
        shown_with="-lv 4",
    ),
    traffic=TrafficLines(
        figures=(
            r"prompt eval time = {1,12}(?P<prefill_ms>[\d.]{1,12}) ms / {1,12}(?P<prompt_tokens>\d{1,9}) tokens",
            r"eval time = (?<=  eval time = ) {0,12}(?P<decode_ms>[\d.]{1,12}) ms / {1,12}"
            r"(?P<generated_tokens>\d{1,9}) ",
            r"\| processing task(?P<began>)",
            r"\| stop processing: (?P<ended>)",
            r"update_slots: all slots are idle(?P<idle>)",
            r"send_error: task id = (?P<failed>)(?P<also_answered>)",
            r"got exception: (?P<failed>)",
        ),
        answered=r"stop processing: n_",  # recent builds log no access lines by default
        refused=r"^srv +\S+: (?:done )?request: POST (?P<route>/\S+) \S+ (?P<status>[45]\d\d)",
        error=r"^srv +send_error: task id = \d+, error: (?P<also_answered>.+)"
        # Other errors may quote the model's output, so they end at the first quote.
        r'|got exception: .*?"code":400,"message":"(?P<message>(?:[^"\\]|\\.)+)'
        r'|got exception: .*"message":"(?P<message_2>[^"]+)',
        own_polling=r"request: GET /(?:metrics|health|props|slots|v1/models) |update_slots: all slots are idle",
    ),
    context_flag="ctx_size",
    batch_flag="parallel",
    has_slots=True,
    status_path="/slots",
    more_figures="start it with --metrics",
    advice={
        "batch-limit": (
            "Run more at once, each with the context that it has now: [[--parallel {larger_batch}]] [[--ctx-size"
            " {larger_context}]].",
            "Run more at once: [[--parallel {larger_batch}]]. Raise --ctx-size in step, as slots split it.{no_context}",
        ),
        "warmup": ("[[--no-warmup]] saves {seconds}, which the first request then waits.",),
        "kv-cache": ("Give it a longer context: raise --ctx-size.",),
        "offloaded": (
            "If the card has room, put all layers on it: [[--n-gpu-layers 999]].",
            "Or make room: a smaller quantisation, a shorter --ctx-size, or [[--cache-type-k q8_0]].",
        ),
        "prefill": ("Read prompts in larger steps: [[--ubatch-size 2048]].{on_cards}",),
    },
    flag_aliases={
        "m": "model",
        "hf": "model",
        "hf_repo": "model",
        "c": "ctx_size",
        "b": "batch_size",
        "ub": "ubatch_size",
        "np": "parallel",
        "fa": "flash_attn",
        "ngl": "n_gpu_layers",
        "gpu_layers": "n_gpu_layers",
        "t": "threads",
        "tb": "threads_batch",
        "a": "alias",
        "n": "n_predict",
        "v": "verbose",
        "lv": "verbosity",
        "dev": "device",
        "ot": "override_tensor",
        "cb": "cont_batching",
        "nocb": "no_cont_batching",
        "kvu": "kv_unified",
        "no_kvu": "no_kv_unified",
        "nkvo": "no_kv_offload",
        "cram": "cache_ram",
        "ctxcp": "ctx_checkpoints",
        "fitt": "fit_target",
        "fitc": "fit_ctx",
        "dio": "direct_io",
        "lm": "load_mode",
        "mm": "mmproj",
        "hff": "hf_file",
        "hft": "hf_token",
        "to": "timeout",
        "sps": "slot_prompt_similarity",
        "ngld": "n_gpu_layers_draft",
        "ts": "tensor_split",
        "sm": "split_mode",
        "mg": "main_gpu",
        "ncmoe": "n_cpu_moe",
        "cmoe": "cpu_moe",
        "ctk": "cache_type_k",
        "ctv": "cache_type_v",
        "C": "cpu_mask",
        "Cr": "cpu_range",
        "Cb": "cpu_mask_batch",
        "Crb": "cpu_range_batch",
        "kvo": "kv_offload",
        "dt": "defrag_thold",
        "ndio": "no_direct_io",
        "mu": "model_url",
        "dr": "docker_repo",
        "hfr": "model",
        "s": "seed",
        "bs": "backend_sampling",
        "cpent": "checkpoint_every_n_tokens",
        "sp": "special",
        "mmu": "mmproj_url",
        "rea": "reasoning",
        "ctkd": "cache_type_k_draft",
        "ctvd": "cache_type_v_draft",
        "devd": "device_draft",
        "hfd": "hf_repo_draft",
        "md": "model_draft",
        "spec_draft_model": "model_draft",
    },
    programs=("llama-server",),
    image=r"llama\.cpp:server.*",
    entry_point=("llama-server",),
    switches=r"no_\w{1,60}|jinja|mlock|metrics|embeddings?|verbose|swa_full|context_shift",
    negatable="jinja|mmap|webui|warmup|cont_batching",
    uneven_split_flags=("tensor_split", "main_gpu"),
    main_settings=("file_type", "flash_attn", "cache_type_k", "cache_type_v", "ubatch_size", "threads"),
    variable_prefixes=("LLAMA_", "GGML_"),
    device_vendors={"CUDA": "nvidia", "ROCm": "amd", "SYCL": "intel"},
    port_variable="LLAMA_ARG_PORT",
    command=r"^(?:\S*/)?llama(?:-server| serve)(?: |$)",
    default_port=8080,
    ready_path="/health",
    models_owner="llamacpp",
    sleep_flag="sleep_idle_seconds",
    sleep_path="/props",
    metrics=MetricNames(
        running=("llamacpp:requests_processing",),
        waiting=("llamacpp:requests_deferred",),
        kv_cache_ratio=("llamacpp:kv_cache_usage_ratio",),  # older builds only
        prompt_tokens=("llamacpp:prompt_tokens_total",),
        generated_tokens=("llamacpp:tokens_predicted_total",),
        prefill_seconds_sum=("llamacpp:prompt_seconds_total",),
        decode_seconds_sum=("llamacpp:tokens_predicted_seconds_total",),
        draft_tokens=("llamacpp:spec_decode_num_draft_tokens_total",),
        accepted_tokens=("llamacpp:spec_decode_num_accepted_tokens_total",),
    ),
)
