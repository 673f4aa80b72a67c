"""Advice for models that are no chat models, or that are in another program's format."""

import pytest

from tests.support.cures import assert_cure, without_log
from tests.support.server_logs import died, ollama, sglang, trtllm, vllm
from tests.support.vllm_logs import API, ENGINE, fails, said, starting, text_of

NO_WEIGHTS = "RuntimeError: Cannot find any model weights with `/models/x`"
IN_FALLBACK = "vllm/model_executor/models/transformers/base.py in __init__"
NO_ARGUMENT = "ValueError: Argument position_ids not found in the forward method"
NO_GROUP = "AssertionError: HybridKVCacheCoordinator requires at least one cacheable group."


def fallback(**flags):
    resolved = said(API, "Resolved architecture: TransformersForCausalLM")
    return text_of(starting(**flags), resolved, fails(0, NO_ARGUMENT, IN_FALLBACK), said(ENGINE, "x"))


def encoder_with_prefix_cache():
    lines = starting(enable_prefix_caching=True)
    lines[2] += ", pooler_config=PoolerConfig(task=None)"
    return text_of(lines, fails(0, NO_GROUP, "vllm/v1/core/kv_cache_coordinator.py in __init__"))


@pytest.mark.parametrize(
    ("log", "cure", "not_this"),
    [
        (vllm(NO_WEIGHTS, model="OpenVINO/Qwen3-8B-int4-ov"), "is an export", "download what is missing"),
        (vllm(NO_WEIGHTS), "download what is missing", "is an export"),
        (fallback(), "no implementation of this architecture", "pin the one"),
        (fallback(model_impl="transformers"), "without --model-impl", "no implementation"),
        (encoder_with_prefix_cache(), "without --enable-prefix-caching", "change the setting"),
        (sglang("ValueError: T5Model has no SGlang implementation", "sglang/srt/model_loader/loader.py in resolve_model_shared_experts"), "Update SGLang", "shared expert"),
        (trtllm("ImportError: libmpi.so.12: cannot open shared object file: No such file or directory"), "MPICH", "Open MPI"),
        (trtllm("RuntimeError: [TensorRT-LLM][ERROR] Assertion failed: Invalid low_rank (128). low_rank must be smaller than mMaxLowRank (64)"), "--max_lora_rank 128", "Search"),
        (ollama(died("error:failed to create context with model '/m'")), "cache that does not fit", "OLLAMA_VULKAN"),
        ("vllm serve: error: ambiguous option: --model could match --model-impl, --model-loader-extra-config\n", "first word after serve", "in full"),
    ],
    ids=without_log,
)  # fmt: skip
def test_the_cure_is_among_the_first_suggestions(log, cure, not_this):
    assert_cure(log, cure, not_this)
