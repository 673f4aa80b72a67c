"""The flags and variables of llama-server that decide how much memory it takes, and where."""

from __future__ import annotations

import re
from collections.abc import Mapping

from msgspec import Struct

from inferwatch.core.launch.flags import spelled
from inferwatch.core.preflight.fit.command import Flags

ALL_LAYERS = 999
AUTOMATIC_SLOTS = 4
MOST_SLOTS = 256
# Bytes for 32 elements.
CACHE_TYPES = {
    "f32": 128,
    "f16": 64,
    "bf16": 64,
    "q8_0": 34,
    "q4_0": 18,
    "q4_1": 20,
    "iq4_nl": 18,
    "q5_0": 22,
    "q5_1": 24,
}
EXPERTS = r"\.ffn_(up|down|gate|gate_up)_(ch|)exps"
OFF = ("off", "disabled", "false", "0")
_VARIABLE_PREFIX = "LLAMA_ARG_"
_NAMES_OF_VARIABLES = {"batch": "batch_size", "ubatch": "ubatch_size", "n_parallel": "parallel"}
_UNMODELLED_FLAGS = ("rpc", "override_kv")
_ADDITIONS = {
    "model_draft": "the draft model and its cache",
    "mmproj": "the multimodal projector",
    "lora": "LoRA adapters",
}
_DEVICE = re.compile(r"[A-Za-z]+(\d{1,3})")


class LlamaOptions(Struct, frozen=True, kw_only=True):
    """Named as its flags are."""

    ctx_size: int | None = None  # 0: the model's own. None: the same, or less where that does not fit
    n_gpu_layers: int | None = None  # None: as many as fit
    parallel: int = AUTOMATIC_SLOTS
    kv_unified: bool = True
    ubatch_size: int = 512
    cache_type_k: str = "f16"
    cache_type_v: str = "f16"
    flash_attn: bool = True
    swa_full: bool = False
    kv_offload: bool = True
    n_cpu_moe: int = 0
    overrides: tuple[tuple[str, int | None], ...] = ()  # a pattern of tensors, and their card; None for the host
    devices: tuple[int, ...] | None = None
    tensor_split: tuple[float, ...] = ()
    fit: bool = True
    fit_ctx: int = 4096
    pinned: bool = False  # the host's share of the weights cannot be paged out
    spills: bool = False  # a full card borrows from the host
    unmodelled: tuple[str, ...] = ()
    additions: tuple[str, ...] = ()


def variables_by_flag(environment: Mapping[str, str]) -> dict[str, str]:
    """Nearly every flag has a variable, which the flag overrides."""
    own = {one.removeprefix(_VARIABLE_PREFIX).lower(): one for one in environment if one.startswith(_VARIABLE_PREFIX)}
    return {_NAMES_OF_VARIABLES.get(name, name): variable for name, variable in own.items()}


def flags_of_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: environment[variable] for name, variable in variables_by_flag(environment).items()}


def read_llama_options(flags: Flags, environment: Mapping[str, str]) -> LlamaOptions:
    slots = _integer(flags, "parallel", -1)
    if slots == 0 or slots > MOST_SLOTS:
        raise flags.wrong("parallel", f"from 1 to {MOST_SLOTS}")
    split_mode = flags.word("split_mode", "layer")
    unmodelled = [spelled(name) for name in _UNMODELLED_FLAGS if name in flags.values]
    if split_mode not in ("layer", "none"):
        unmodelled.append(f"--split-mode {split_mode[:20]}")
    devices = _devices(flags.word("device"))
    if split_mode == "none":
        main = _integer(flags, "main_gpu", 0)
        devices = () if main < 0 else (main,) if devices is None else devices[main : main + 1]
    batch = max(1, _integer(flags, "batch_size", 2048))
    return LlamaOptions(
        ctx_size=max(0, _integer(flags, "ctx_size", 0)) if "ctx_size" in flags.values else None,
        n_gpu_layers=_gpu_layers(flags),
        parallel=slots if slots > 0 else AUTOMATIC_SLOTS,
        kv_unified=slots < 0 or _switch(flags, "kv_unified"),
        ubatch_size=min(batch, max(0, _integer(flags, "ubatch_size", 512)) or batch),
        cache_type_k=_cache_type(flags, "cache_type_k"),
        cache_type_v=_cache_type(flags, "cache_type_v"),
        flash_attn=_switch(flags, "flash_attn", True),
        swa_full=_switch(flags, "swa_full"),
        kv_offload=_switch(flags, "kv_offload", True),
        n_cpu_moe=ALL_LAYERS if _switch(flags, "cpu_moe") else max(0, _integer(flags, "n_cpu_moe", 0)),
        overrides=_overrides(flags.word("override_tensor")),
        devices=devices,
        tensor_split=_shares(flags),
        fit=_switch(flags, "fit", True),
        fit_ctx=max(256, _integer(flags, "fit_ctx", 4096)),
        pinned=_switch(flags, "mlock") or not _switch(flags, "mmap", True),
        spills="GGML_CUDA_ENABLE_UNIFIED_MEMORY" in environment or "WSL_DISTRO_NAME" in environment,
        unmodelled=tuple(unmodelled),
        additions=tuple(what for name, what in _ADDITIONS.items() if name in flags.values),
    )


def _switch(flags: Flags, name: str, default: bool = False) -> bool:
    if flags.word(f"no_{name}", "off").lower() not in OFF:
        return False
    return flags.values[name].lower() not in OFF if name in flags.values else default


def _integer(flags: Flags, name: str, default: int) -> int:
    """As C reads one: "8k" is 8."""
    found = re.match(r"\s*[+-]?\d+", flags.values.get(name, str(default)), re.ASCII)
    if found is None or len(found[0]) > 20 or abs(int(found[0])) >= 1 << 31:
        raise flags.refused(name, "a whole number", "whole")
    return int(found[0])


def _gpu_layers(flags: Flags) -> int | None:
    word = flags.word("n_gpu_layers", "auto")
    count = -1 if word == "auto" else ALL_LAYERS if word == "all" else _integer(flags, "n_gpu_layers", -1)
    return None if count == -1 else ALL_LAYERS if count < 0 else count


def _cache_type(flags: Flags, name: str) -> str:
    if flags.word(name, "f16") not in CACHE_TYPES:  # forks have more
        raise flags.wrong(name, f"one of {', '.join(CACHE_TYPES)}")
    return flags.word(name, "f16")


def _devices(text: str) -> tuple[int, ...] | None:
    return tuple(int(found[1]) for name in text.split(",") if (found := _DEVICE.fullmatch(name))) if text else None


def _overrides(text: str) -> tuple[tuple[str, int | None], ...]:
    pairs = (entry.partition("=") for entry in text.split(",") if entry)
    return tuple((pattern, next(iter(_devices(place) or ()), None)) for pattern, _, place in pairs)


def _shares(flags: Flags) -> tuple[float, ...]:
    words = [word for word in re.split("[,/]", flags.word("tensor_split")) if word]
    if not all(re.fullmatch(r" ?(?:\d{1,12}\.?\d{0,12}|\.\d{1,12}) ?", word, re.ASCII) for word in words):
        raise flags.wrong("tensor_split", "shares such as 3,1")
    return tuple(map(float, words))
