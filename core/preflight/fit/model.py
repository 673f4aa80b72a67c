"""All that the estimate needs to know of a model."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct

from inferwatch.core.preflight.fit.config import Config
from inferwatch.core.preflight.fit.layers import (
    Layer,
    UnmodelledCache,
    attention_heads,
    hidden_size,
    kv_heads,
    layer_count,
    read_layers,
)
from inferwatch.core.preflight.fit.tensors import Part, Tensor, sort_into_parts

_LENGTH_KEYS = (
    "max_position_embeddings",
    "n_positions",
    "max_seq_len",
    "seq_length",
    "max_target_positions",
    "max_sequence_length",
    "max_seq_length",
    "seq_len",
)
_SCALED_ALREADY = ("su", "longrope", "llama3", "yarn", "deepseek_yarn", "deepseek_llama_scaling")
_FALLBACK_CONTEXT = 2048  # vLLM's, for a config that states none
_TYPICAL_VOCABULARY = 128_000


class Model(Struct, frozen=True, kw_only=True):
    model_type: str
    layer_count: int
    layers: tuple[Layer, ...] | None  # None when the cache is not modelled
    unmodelled_cache: str  # and then, why
    hidden_size: int
    vocabulary: int
    heads: int | None
    kv_heads: int | None  # None with MLA, or without attention
    mlp_size: int | None
    draft_layers: int
    default_context: int
    context_limit: int | None  # beyond which vLLM refuses to start
    quantization: str  # of the checkpoint
    fp8_cache: bool  # the checkpoint asks for it
    parts: dict[Part, int]
    largest_file_bytes: int

    @property
    def has_experts(self) -> bool:
        return any(part.split == "experts" for part in self.parts)

    @property
    def has_towers(self) -> bool:
        return any(part.role == "tower" for part in self.parts)


def describe_model(config: Config, tensors: Mapping[str, Tensor], embedding_length: int | None = None) -> Model:
    """vLLM takes `embedding_length`, which sentence-transformers gives a model, in place of the config's context."""
    text = config.language_model()
    count = layer_count(text)
    try:
        layers, unmodelled = read_layers(text), ""
    except UnmodelledCache as reason:
        layers, unmodelled = None, str(reason)
    tied = text.switch("tie_word_embeddings")
    if tied is None:
        tied = config.switch("tie_word_embeddings")
    if tied is None:
        tied = text.word("model_type").startswith(("gemma", "gpt2", "cohere"))
    quantization = (config if config.has("quantization_config", "compression_config") else text).section(
        "quantization_config", "compression_config"
    )
    default_context, context_limit = (embedding_length,) * 2 if embedding_length else _contexts(text)
    allowed = (one.values.get("model_max_length") for one in (config, text))  # vLLM takes up to this, when asked
    context_limit = context_limit and max([context_limit, *(min(one, 1 << 40) for one in allowed if type(one) is int)])
    mlp_size = text.values.get("intermediate_size")
    return Model(
        model_type=config.word("model_type"),
        layer_count=count,
        layers=layers,
        unmodelled_cache=unmodelled,
        hidden_size=hidden_size(text),
        vocabulary=text.count("vocab_size", "padded_vocab_size") or _TYPICAL_VOCABULARY,
        heads=attention_heads(text),
        kv_heads=None if text.has("kv_lora_rank") or unmodelled else kv_heads(text),
        mlp_size=mlp_size if type(mlp_size) is int else None,
        draft_layers=text.count("num_nextn_predict_layers", "mtp_num_hidden_layers", least=0) or 0,
        default_context=default_context,
        context_limit=context_limit,
        quantization=quantization.word("quant_method", "quant_algo") or _stored_quantization(tensors),
        fp8_cache=quantization.has("kv_cache_scheme") or quantization.word("kv_cache_quant_algo").lower() == "fp8",
        parts=sort_into_parts(tensors, count, tied),
        largest_file_bytes=max((tensor.data_offsets[1] for tensor in tensors.values()), default=0),
    )


def _stored_quantization(tensors: Mapping[str, Tensor]) -> str:
    """For checkpoints that describe their quantisation outside config.json."""
    packed = any(name.endswith((".qweight", ".weight_packed", ".weight_scale")) for name in tensors)
    return "quantised" if packed or any(tensor.dtype.startswith("F8") for tensor in tensors.values()) else ""


def _contexts(config: Config) -> tuple[int, int | None]:
    """The context without --max-model-len, and the longest that vLLM accepts."""
    stated = [length for key in _LENGTH_KEYS if (length := config.count(key))]
    if not stated:
        return _FALLBACK_CONTEXT, None
    length = min(stated)
    rope = config.section("rope_scaling", "rope_parameters")
    rope_type = rope.word("rope_type", "type")
    if rope_type not in _SCALED_ALREADY and "gemma3" not in config.word("model_type"):
        length = max(1, int(length * rope.factor("factor")))
    if rope_type == "yarn":  # some releases multiply by the factor, and some do not
        original = rope.count("original_max_position_embeddings") or length
        return length, max(length, int(original * rope.factor("factor")))
    if rope_type in ("su", "longrope"):
        return config.count("original_max_position_embeddings") or length, length
    return length, length
