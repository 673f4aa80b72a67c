"""Ollama: a server that starts a runner for each model that a request asks for."""

from __future__ import annotations

from inferwatch.core.dialects.dialect import Dialect, Echo, LoadLines, MemoryLines, TrafficLines

_CONFIGURATION = r"^(?:routes\.go:\d+: INFO )?server config env="
_OWNER = r"(?:device|buffer|backend)=(?P<label>(?P<device>[A-Za-z]+\d*(?:_Host)?)\w*)"
# Routes that run a model. Clients also probe for ones that it lacks, such as /v1/messages/count_tokens.
_INFERENCE = (
    r"(?:(?:/v1){0,2}/(?:api/(?:chat|generate|embed|rerank)|chat/|completions|embeddings|responses|rerank|images|audio)"
    r"[\w/]{0,60}|(?:/v1){1,2}/messages)"
)

DIALECT = Dialect(
    name="ollama",
    priority=5,
    signature=r"level=[A-Z]+ source=\w+\.go:\d+ msg=|\[GIN\] \d{4}/|OLLAMA_(?:HOST|MODELS)"
    r"|\bollama (?:serve|runner|run)\b|\bollama\.service: "
    r"|llama runner process|^Error: (?:pull model|model requires more)|github\.com/ollama/ollama|\bollama\[\d+\]: "
    r"|^Error: listen tcp \S+: bind: |\broutes\.go:\d+: Listening on |\.ollama[/\\]id_ed25519"
    r"|(?:^(?:exec )?| spawning )\S*/ollama: ",
    embeds=("llama.cpp",),
    before_reason="process has terminated: ",
    line_start=r"\[GIN\] \d{4}/|Error: (?:listen tcp|pull model|model requires)",
    launch_start=(_CONFIGURATION,),
    phases={"configuring": _CONFIGURATION},
    # A probe for GPUs may crash before "inference compute"; the server goes on without that GPU.
    ready=r"^Listening on \S+ \(version |^inference compute |^(?:llama runner|llama-server) started in ",
    # A streamed answer is logged as 200 even when its runner died half way, so one alone withdraws no proof.
    serving=r'^(?:\[GIN\] )?[\d/]+ - [\d:]+ \| 200 \|.* POST +"/(?:api/(?:chat|generate|embed)|v1/)',
    echo=Echo(r"^(?:chat|generate|completion|embedding) request |^(?:encoded|decoded) string="),
    facts=(
        r"^Listening on (?P<host>\S+):(?P<port>\d+) \(version (?P<version>[^)]+)\)",
        r"^model weights (?:device|buffer)=(?P<device>(?:CUDA|ROCm|Vulkan"
        r'|Metal)\d*) size="(?P<size>[\d.]+) (?P<unit>[KMG]iB)"',
        r"^load request=.* KvSize:(?P<context_tokens>\d+)",
        r"^load request=.*Parallel:(?P<batch_limit>\d+) .*KvSize:(?P<kv_cache_tokens>\d+)",
        r'^inference compute id=\S+ .*compute=(?P<capability>[\d.]+|gfx\w+) .*(?:description|name)="(?P<card>[^"]+)"',
        r"^starting llama[ -]server cmd=.* (?:--parallel|-np) (?P<batch_limit>\d+)",
        r"^offloaded (?P<gpu_layers>\d+)/(?P<layers>\d+) layers to GPU",
        r"^offload .*layers\.model=(?P<layers>\d+) layers\.offload=(?P<gpu_layers>\d+)",
        r"^load request=.* FlashAttention:(?P<flash_attn>\w+)",
        r"^load request=.* KvCacheType:(?P<cache_type_k>(?P<cache_type_v>\w+))",
        r"^inference compute id=\S+ .*library=(?P<gpu_found>(?i:cuda|rocm|vulkan|metal))",
        r"^offload (?:to |library=)(?P<gpu_found>(?i:cuda|rocm|vulkan|metal))",
        r"^inference compute id=\S+ .*library=(?P<only_cpu>cpu)",
        r"^inference compute id=\S+ .* type=(?:(?P<shares_ram>iGPU)|(?P<has_own_memory>discrete))",
        # Not "too old or missing", which a machine without NVIDIA's cards prints too.
        r"^(?P<refused_driver>NVIDIA|AMD) driver (?:is )?too old",
        r"^(?i:unable to load (?P<refused_driver>cuda) driver library).*(?:symbol lookup|init failure)",
        # The name that it was pulled by, from 0.30 on; else the file's own, or at least its architecture.
        r"^template selection model=(?:registry\.ollama\.ai/(?:library/)?)?(?P<served_name>\S+)",
        r"^architecture=\S+ file_type=(?P<file_type>[A-Z]\w+) ",
        r'^architecture=(?P<model_name>\S+) file_type=\S+ name=""',
        r'^architecture=\S+ file_type=\S+ name=(?:"(?P<model_name>[^"]+)"|(?P<model_name_2>[^" ]+))',
        rf'{_CONFIGURATION}"?map\[(?P<variables>.*)\]',
    ),
    memory=MemoryLines(
        states=(
            rf'^model weights {_OWNER} size="(?P<weights>[\d.]+) (?P<unit>[KMG]iB)"',
            rf'^kv cache {_OWNER} size="(?P<kv_cache>[\d.]+) (?P<unit>[KMG]iB)"',
            rf'^compute graph {_OWNER}(?: buffer_type=\S+)? size="(?P<activations>[\d.]+) (?P<unit>[KMG]iB)"',
        ),
    ),
    timings=(r"^(?:llama runner|llama-server) started in (?P<weights_total>[\d.]+) seconds",),
    traffic=TrafficLines(
        figures=(
            r"\| 200 \| {1,16}(?:(?P<request_minutes>\d{1,4})m)?(?:(?P<request_seconds>[\d.]{1,14})s"
            r'|(?P<request_ms>[\d.]{1,14})ms) \|[^\n]{0,60}\| POST {1,8}\\?"/(?:api/(?:chat|generate|embed)|v1/)',
            rf'\| (?:4[0-8]\d|5\d\d) \|[^\n]{{0,80}}\| POST {{1,8}}\\?"{_INFERENCE}[\\"?](?P<failed>)',
        ),
        answered=r'\| 200 \|[^\n]{0,80}\| POST {1,8}\\?"/(?:api/(?:chat|generate|embed)|v1/)',
        # 499 is a client that left.
        refused=rf'^(?:\[GIN\] )?[\d/]+ - [\d:]+ \| (?P<status>4[0-8]\d|5\d\d) \|.* POST +"(?P<route>{_INFERENCE})["?]',
        own_polling=r'\| GET +"/(?:api/ps|v1/models)"',
    ),
    status_path="/api/ps",
    advice={
        "weights": ("Keep it loaded with [[OLLAMA_KEEP_ALIVE=-1]], which saves {seconds} after each pause.",),
        "offloaded": (
            "Make room on the card: a shorter context (num_ctx), or [[OLLAMA_KV_CACHE_TYPE=q8_0]] with"
            " [[OLLAMA_FLASH_ATTENTION=1]].",
            "Or use a smaller model or quantisation.",
        ),
    },
    stop_requested=r"^shutting down scheduler (?:pending|completed) loop",
    has_slots=True,
    loads_on_demand=True,
    model_loads=LoadLines(
        begins=r"^system memory total=|^starting (?:runner|llama[ -]server) cmd=.* --model |^loading model\b"
        r"|^waiting for server to become available|^offload .*layers\.model=",
        names=r"^starting (?:runner|llama[ -]server) cmd=.* --model (?P<file>\S+)|: general\.name += (?P<name>.+)",
        fails=r"^(?:Load failed|error loading llama server|NewLlamaServer failed|model request too large)"
        r'|^(?:\[GIN\] )?[\d/]+ - [\d:]+ \| 5\d\d \|.* POST +"/',
    ),
    models_owner="library",
    programs=("ollama",),
    variable_prefixes=("OLLAMA_",),
    context_variable="OLLAMA_CONTEXT_LENGTH",
    port_variable="OLLAMA_HOST",
    command=r"^(?:\S*/)?ollama (?:serve|start)(?: |$)",
    default_port=11434,
    metrics_path="",
    # No ready_path: it logs every request, so polling would fill its log.
)
