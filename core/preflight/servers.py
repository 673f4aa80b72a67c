"""Where each server's installation says what it accepts. Paths are patterns, within its Python package."""

from __future__ import annotations

from typing import NamedTuple

from inferwatch.core.preflight.fit.command import LLAMA, SGLANG, VLLM


class FileFlag(NamedTuple):
    """A flag that names a file without which the server does not start."""

    name: str  # "flag", or "flag.key" of one that takes JSON
    pattern: str = ".+"  # of the values that are paths
    is_gguf: bool = False
    only_with: str = ""  # a flag without which the file is not read
    not_with: str = ""  # and one with which it may not be
    is_fatal: bool = True  # in every release


class ValueSource(NamedTuple):
    """The files that name each value of a flag that a registry checks, and not the parser."""

    known: str  # what is read is trusted only if this value is among it
    files: tuple[str, ...]


_NO_HUB_NAME = r"\.{0,2}/.+"


class Server(NamedTuple):
    title: str
    default_host: str
    known_flags: tuple[str, ...]  # what is read of its flags is trusted only if these are among it
    package: str = ""  # none for a native program
    flag_sources: tuple[str, ...] = ()  # that spell flags out
    field_sources: tuple[str, ...] = ()  # in which each field of a class is a flag
    annotated_sources: tuple[str, ...] = ()  # in which only a field of the type A[…] is one
    start_sources: tuple[str, ...] = ()  # that every start imports, besides the first of `flag_sources`
    model_sources: tuple[str, ...] = ()
    config_sources: tuple[str, ...] = ()
    choice_sources: tuple[str, ...] = ()  # that define the lists and types which limit a flag's values
    key_sources: tuple[str, ...] = ()  # that define the classes which the JSON of flags is read into
    dashed_keys: tuple[str, ...] = ()  # flags whose keys may have dashes for underscores
    value_sources: dict[str, ValueSource] = {}  # noqa: RUF012
    value_hints: dict[str, bytes] = {}  # noqa: RUF012 - by flag, the start of its values in a program's help
    import_flags: tuple[str, ...] = ()  # whose values are dotted names that it imports
    quantisation_sources: tuple[str, ...] = ()  # that name each method of a checkpoint that it loads
    # What only some releases refuse as they start: a file, or "" for the program, and the text that shows them.
    refusals: dict[str, tuple[str, str]] = {}  # noqa: RUF012
    file_flags: tuple[FileFlag, ...] = ()
    extras: tuple[tuple[str, str, str], ...] = ()  # a flag, a pattern in its value, and the package that it imports
    amounts: str = ""  # the pattern of what a flag that takes units reads, besides a plain number
    json_flags: tuple[str, ...] = ()  # of a native program, whose source we cannot read
    other_engines: tuple[str, ...] = ()  # with flags of their own; `serve` picks one for a model without a config.json
    takes_underscores: bool = True
    folds_values: bool = False  # some of its flags take any case, and dashes for underscores


SERVERS = {
    VLLM: Server(
        title="vLLM",
        default_host="0.0.0.0",
        known_flags=("--port", "--tensor-parallel-size"),
        package="vllm",
        flag_sources=(
            "engine/arg_utils.py",
            "entrypoints/*/cli_args.py",
            "entrypoints/cli/serve.py",
            "entrypoints/openai/api_server.py",
            "entrypoints/api_server.py",
        ),
        field_sources=("entrypoints/*/cli_args.py",),
        start_sources=("transformers_utils/config.py", "entrypoints/launcher*.py", "entrypoints/launchers/launcher.py"),
        model_sources=("model_executor/models/registry.py", "model_executor/models/__init__.py"),
        config_sources=("transformers_utils/config.py",),
        choice_sources=("config.py", "config/*.py"),
        key_sources=("config/*.py",),
        dashed_keys=("speculative_config",),
        value_sources={
            "attention_backend": ValueSource(
                "FLASH_ATTN", ("v1/attention/backends/registry.py", "config/attention.py")
            ),
            "kv_cache_dtype": ValueSource("fp8", ("config/cache.py",)),
            "load_format": ValueSource("safetensors", ("model_executor/model_loader/__init__.py",)),
            "quantization": ValueSource(
                "awq", ("model_executor/layers/quantization/__init__.py", "config/quantization.py")
            ),
            "reasoning_parser": ValueSource("deepseek_r1", ("reasoning/*.py",)),
            "tokenizer_mode": ValueSource("hf", ("tokenizers/registry.py", "config/model.py")),
            "tool_call_parser": ValueSource(
                "hermes", ("tool_parsers/__init__.py", "entrypoints/openai/tool_parsers/*.py")
            ),
        },
        amounts=r"\d+\.\d+[kmgt]|\d+[kmgtKMGT]|(?i:auto)",
        folds_values=True,
        import_flags=("middleware", "logits_processors", "worker_extension_cls", "scheduler_cls"),
        quantisation_sources=("model_executor/layers/quantization/**/*.py", "config/*.py", "transformers_utils/*.py"),
        refusals={
            "small-shm": ("distributed/device_communicators/shm_broadcast.py", "check_shm_free_space(self"),
            "bad-adapter": ("entrypoints/openai/**/serving*.py", "def init_static_loras("),
            "dora": ("lora/peft_helper.py", "does not yet support DoRA"),
            "outputs-without-requests": ("entrypoints/*/cli_args.py", "--enable-log-outputs requires"),
        },
        file_flags=(
            FileFlag("ssl_keyfile"),
            FileFlag("ssl_certfile"),
            FileFlag("tokenizer", _NO_HUB_NAME, not_with="skip_tokenizer_init"),
            FileFlag("speculative_config.model", _NO_HUB_NAME),
            FileFlag("chat_template", r"(?!template_)[^{}\n]+"),  # not the template itself, nor one of vLLM's own
            FileFlag("generation_config", _NO_HUB_NAME, is_fatal=False),
            FileFlag("tool_parser_plugin", r".+\.py", is_fatal=False),
            FileFlag("reasoning_parser_plugin", r".+\.py", is_fatal=False),
        ),
        extras=(
            ("distributed_executor_backend", "^ray$", "ray"),
            ("omni", ".", "vllm-omni"),
            ("load_format", "^runai_streamer", "runai-model-streamer"),
            ("load_format", "^fastsafetensors$", "fastsafetensors"),
            ("kv_transfer_config", '"LMCacheConnectorV1"', "lmcache"),
        ),
    ),
    SGLANG: Server(
        title="SGLang",
        default_host="127.0.0.1",
        known_flags=("--port", "--tp-size"),
        package="sglang",
        flag_sources=("srt/server_args.py", "srt/arg_groups/fields/*.py", "cli/serve.py"),
        field_sources=("srt/server_args.py", "srt/arg_groups/fields/*.py"),
        annotated_sources=("srt/configs/*.py",),
        start_sources=("srt/entrypoints/engine.py", "srt/entrypoints/http_server.py"),
        choice_sources=("srt/arg_groups/choices.py",),
        value_sources={
            "attention_backend": ValueSource("triton", ("srt/arg_groups/choices.py",)),
            "reasoning_parser": ValueSource("qwen3", ("srt/parser/reasoning_parser*.py", "srt/server_args.py")),
            "tool_call_parser": ValueSource("llama3", ("srt/function_call/*parser*.py", "srt/server_args.py")),
        },
        quantisation_sources=("srt/layers/quantization/**/*.py", "srt/configs/model_config.py"),
        model_sources=("srt/models/**/*.py",),
        config_sources=(
            "srt/configs/**/*.py",
            "srt/hf_transformers*.py",
            "srt/*/hf_transformers*.py",
            "srt/*/hf_transformers/*.py",
        ),
        file_flags=(
            FileFlag("ssl_keyfile"),
            FileFlag("ssl_certfile"),
            FileFlag("chat_template", r".+\.(?:jinja|json)"),
        ),
        amounts=r"\d+(?:\.\d+)?[kMGT]|\d+[KMGT]i",
        other_engines=("multimodal_gen",),
        takes_underscores=False,
    ),
    LLAMA: Server(
        title="llama-server",
        default_host="127.0.0.1",
        known_flags=("--port", "--ctx-size"),
        value_hints={"split_mode": b"none,layer", "pooling": b"none,mean", "rope_scaling": b"none,linear"},
        json_flags=("chat_template_kwargs", "json_schema"),
        refusals={"flash-attn-alone": ("", "value for --flash-attn")},
        file_flags=(
            *map(FileFlag, ("chat_template_file", "api_key_file", "grammar_file", "json_schema_file")),
            FileFlag("slot_save_path", is_fatal=False),
            FileFlag("ssl_key_file", only_with="ssl_cert_file"),
            FileFlag("ssl_cert_file", only_with="ssl_key_file"),
            FileFlag("model_draft", is_gguf=True),
            FileFlag("mmproj", is_gguf=True, not_with="no_mmproj"),
            FileFlag("lora", '[^,"]+', is_gguf=True),  # not a list
        ),
    ),
}
