"""Advice for models that are no chat models, or that are in another program's format."""

import pytest

from inferwatch.api import diagnose_text
from tests.support.cures import assert_cure, without_log
from tests.support.server_logs import LISTENING, LOADING, died, llama, logged, ollama, sglang, trtllm, vllm
from tests.support.vllm_logs import API, fails, said, starting, text_of

NO_WEIGHTS = "RuntimeError: Cannot find any model weights with `/models/x`"
IN_FALLBACK = "vllm/model_executor/models/transformers/base.py in __init__"
NO_ARGUMENT = "ValueError: Argument position_ids not found in the forward method"
NO_GROUP = "AssertionError: HybridKVCacheCoordinator requires at least one cacheable group."


def fallback(error=NO_ARGUMENT, **flags):
    resolved = said(API, "Resolved architecture: TransformersForCausalLM")
    return text_of(starting(**flags), resolved, fails(0, error, IN_FALLBACK))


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
        (fallback("SafetensorError: Error while deserializing header"), "download", "no implementation"),
        (vllm("ModuleNotFoundError: No module named 'triton.compiler'; 'triton' is not a package"), "riton", "hides"),
        (vllm("ImportError: /opt/intel/oneapi/mpi/lib/libmpi.so.12: undefined symbol: x"), "setvars.sh", "MPICH"),
        (fallback(model_impl="transformers"), "without --model-impl", "no implementation"),
        (encoder_with_prefix_cache(), "without --enable-prefix-caching", "change the setting"),
        (sglang("ValueError: T5Model has no SGlang implementation", "sglang/srt/model_loader/loader.py in resolve_model_shared_experts"), "Update SGLang", "shared expert"),
        (trtllm("ImportError: libmpi.so.12: cannot open shared object file: No such file or directory"), "MPICH", "Open MPI"),
        (trtllm("RuntimeError: [TensorRT-LLM][ERROR] Assertion failed: Invalid low_rank (128). low_rank must be smaller than mMaxLowRank (64)"), "--max_lora_rank 128", "Search"),
        (ollama(died("error:failed to create context with model '/m'")), "cache that does not fit", "OLLAMA_VULKAN"),
        (ollama("llama_adapter_lora_init: failed to apply lora adapter: tensor 'a' has incorrect shape", "panic: unable to load lora", died("panic:")), "published with this very model", "upgrade"),
        (ollama(logged('"http: panic serving 127.0.0.1:4: unknown pooling type"'), logged('"Load failed" error="model failed to load"')), "--reranking", "reinstall"),
        (llama(LOADING, "gguf_init_from_file: invalid magic characters: 'x', expected 'GGUF'", "common_init_result: failed to load lora adapter 'a'", "main: exiting due to model loading error"), "convert_lora_to_gguf.py", "download it again"),
        (llama("common_chat_templates_init: error: Unexpected token type", "error: the supplied chat template is not supported: {%"), "template that you gave", "--no-jinja"),
        (llama('error while handling argument "--override-kv": error: Invalid type for KV override: a.b=8'), "a.b=int:8", "upgrade"),
        (vllm("ModuleNotFoundError: No module named 'regex.x'; 'regex' is not a package"), "regex.py probably hides", "pip install"),
        (vllm("ImportError: cannot import name 'A' from 'tokenizers' (/home/a/tokenizers/__init__.py)", "transformers/a.py in <module>"), "another directory", "pip install"),
        (vllm("ImportError: cannot import name 'A' from 'tokenizers' (/v/site-packages/tokenizers/__init__.py)", "transformers/a.py in <module>"), "version of tokenizers", "another directory"),
        ("vllm serve: error: ambiguous option: --model could match --model-impl, --model-loader-extra-config\n", "first word after serve", "in full"),
    ],
    ids=without_log,
)  # fmt: skip
def test_the_cure_is_among_the_first_suggestions(log, cure, not_this):
    assert_cure(log, cure, not_this)


@pytest.mark.parametrize(("context", "rules"), [(512, []), (8192, ["no-flash-attention", "context-beyond-training"])])
def test_an_encoders_short_context_is_no_finding(context, rules):
    lines = (
        f'"requested context size too large for model" num_ctx=32768 n_ctx_train={context}',
        '"flash attention enabled but not supported by model"',
        f'load request="{{Operation:commit Parallel:1 KvSize:{context} }}"',
    )
    assert [one.rule for one in diagnose_text(ollama(*map(logged, lines))).findings] == rules


@pytest.mark.parametrize(
    ("example", "files"), [("/models/chat.jinja", ["/models/chat.jinja"]), ("<|im_start|>system", [])]
)
def test_a_path_that_was_taken_for_the_template_is_a_warning(example, files):
    warnings = diagnose_text(llama(f"init: chat template, example_format: '{example}'", LISTENING)).warnings
    assert [one.fixes[0].set["--chat-template-file"] for one in warnings] == files
