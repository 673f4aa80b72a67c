"""vLLM's advice by the part that failed. Only the first three suggestions count: few people read on."""

import pytest

from inferwatch.api import diagnose_text
from tests.support.cures import advice, first_advice
from tests.support.vllm_logs import API, OUT_OF_MEMORY, RUNNER, fails, raw, ready, said, starting, text_of, traceback

LOAD, PROFILE, STEP = RUNNER + "load_model", RUNNER + "profile_run", RUNNER + "execute_model"
LAYERS = "vllm/model_executor/layers/"
ILLEGAL_ACCESS = "RuntimeError: CUDA error: an illegal memory access was encountered"
NO_ANSWER = "TimeoutError: RPC call to sample_tokens timed out."
NOT_LOADED = "ValueError: Following weights were not initialized from checkpoint: "
ROCM = said(API, "Automatically detected platform rocm.")


def start(error, *frames, version="0.25.0", then=(), **flags):
    return text_of(starting(version=version, **flags), then, fails(0, error, *frames))


def serving(error, *frames, then=(), **flags):
    return start(error, STEP, *frames, then=[*then, *ready()], **flags)


# fmt: off
CURES = [
    ("--no-enable-extensible-kv-cache", start("RuntimeError: cuMemMap failed", "vllm/v1/worker/extensible_kv_cache.py in commit", version="0.36.0")),
    ("--enable-chunked-prefill False", start("RuntimeError: mma -> mma layout conversion is only supported on Ampere", PROFILE, version="0.6.2")),
    ("remove the compile cache", start("ValueError: too many values to unpack (expected 4)", PROFILE, "cache/inductor_cache/ab/cab.py in call")),
    ("expandable_segments:False", start("RuntimeError: CUDA driver error: device not ready", LOAD)),
    ("VLLM_USE_V2_MODEL_RUNNER=1", start("RuntimeError: a and b must have same reduction dim", PROFILE, speculative_config="mtp")),
    ("triton==3.2.0", start("RuntimeError: PassManager::run failed", PROFILE, version="0.9.2")),
    ("NCCL_PROTO=Simple", serving(NO_ANSWER, then=ROCM)),
    ("amdsmi", start("RuntimeError: Failed to infer device type")),
    ("install DeepGEMM", start("RuntimeError: This indexer requires DeepGEMM to be installed.", LOAD)),
    ("--block-size", start("ValueError: No common block size for 16.")),
    ("--kv-cache-dtype fp8", start("AssertionError: NewNet only supports fp8 kv-cache, got auto", LOAD)),
    ("--kv-cache-dtype bfloat16", start("ValueError: No valid attention backend found. Reasons: {A: [kv_cache_dtype not supported]}", LOAD)),
    ("--no-enable-prefix-caching", serving("ValueError: Attempted to assign 8 multimodal tokens to 9 placeholders")),
    ("VLLM_CPU_OMP_THREADS_BIND", start("AssertionError: Not enough allowed NUMA nodes to bind threads of 4 workers.")),
    ("cudagraph_capture_sizes", start("RuntimeError: NPU function error: capture, error code is 207005")),
    ("daemon=False", start("AssertionError: daemonic processes are not allowed to have children")),
    ("all three to hf", start("RuntimeError: Failed to apply PixtralProcessor on this data", PROFILE)),
    ("classifier_from_token", start(NOT_LOADED + "{'score.weight'}", LOAD)),
    ("--language-model-only", start(NOT_LOADED + "{'visual.merger.weight'}", LOAD)),
    ("modules_to_not_convert", start("KeyError: 'layers.3.mlp.gate.weight'", LOAD)),
    ("vocab_size", start("AssertionError", LOAD, LAYERS + "vocab_parallel_embedding.py in weight_loader")),
    ("merged in 16 bits", start("AssertionError", LOAD, LAYERS + "linear.py in weight_loader", model="a/chat-bnb-4bit")),
    ("without --quantization", start("AssertionError", LOAD, LAYERS + "quantization/fp8.py in create_weights", quantization="fp8")),
    ("--runner pooling", start("AssertionError", LOAD, "vllm/model_executor/models/adapters.py in __init__")),
    ("runai_streamer", start("OSError: Repo id must be in the form 'repo_name'", model="s3://models/chat")),
    ("--hf-overrides", start("ValueError: Model architectures ['TunedModel'] are not supported for now.")),
    ("original model's config.json", start("TypeError: Invalid type of HuggingFace config. Expected type: A, but found type: B")),
    ("truncation to null", start("ValueError: Mismatch in `video` token count between text and `input_ids`.", PROFILE)),
    ("pip install 'vllm[audio]'", start("ImportError: Please install vllm[audio] for audio support")),
    ("from one index", start("RuntimeError: Detected that PyTorch and TorchAudio were compiled with different CUDA versions.")),
    ("--enable-chunked-prefill", start(OUT_OF_MEMORY, PROFILE, enable_chunked_prefill=False)),
    ("--max-model-len", serving(OUT_OF_MEMORY)),
    ("--moe-backend", start(ILLEGAL_ACCESS, PROFILE, LAYERS + "fused_moe/experts/marlin_moe.py in apply")),
    ("FLEX_ATTENTION", serving(ILLEGAL_ACCESS, "vllm/v1/attention/backends/triton_attn.py in forward")),
    ("flashinfer-jit-cache", start("RuntimeError: Ninja build failed.", PROFILE, "flashinfer/jit/cpp_ext.py in run_ninja")),
    ("nvidia-cudnn", start("RuntimeError: cuDNN error: CUDNN_STATUS_NOT_INITIALIZED", PROFILE)),
    ("allgather_reducescatter", start("RuntimeError: buffer too small", PROFILE, "deep_ep/buffer.py in dispatch")),
    ("UCX_TLS", start("nixl._bindings.nixlBackendError: NIXL_ERR_BACKEND")),
    ("--limit-mm-per-prompt", start("IndexError: no such patch", PROFILE, "vllm/model_executor/models/new_vl.py in embed_multimodal")),
    ("--no-enable-prefix-caching", serving("AssertionError", LAYERS + "mamba/mamba_mixer2.py in forward", enable_prefix_caching=True)),
    ("--disable-log-stats", serving("ValueError: below zero", "vllm/v1/metrics/loggers.py in record")),
    ("guidance", serving("AssertionError", "vllm/v1/structured_output/__init__.py in grammar_bitmask")),
    ("--max-num-seqs 256", start("RuntimeError: CUDA error: invalid configuration argument", PROFILE)),
    ("--max-num-batched-tokens 1024", start(ILLEGAL_ACCESS, PROFILE)),
    ("--enforce-eager", serving("AssertionError: Workspace is locked but allocation from 'a.py:1:f' requires 2 MB")),
    ("--enforce-eager", serving("ray.exceptions.RayChannelTimeoutError: System error: no answer")),
    ("PIECEWISE", serving(NO_ANSWER)),
    ("in place of --data-parallel-size", serving("AssertionError", "vllm/v1/worker/dp_utils.py in sync", data_parallel_size=2)),
    ("--no-async-scheduling", serving("KeyError: 'request-7'", RUNNER + "_update_states")),
]
FALSE_LEADS = [
    ("VLLM_USE_DEEP_GEMM=0", start("RuntimeError: This indexer requires DeepGEMM to be installed.", LOAD)),
    ("--enforce-eager", start(ILLEGAL_ACCESS, LOAD, LAYERS + "linear.py in process_weights_after_loading")),
    ("triton==3.2.0", start("RuntimeError: PassManager::run failed", PROFILE)),
    ("NCCL_PROTO", serving(NO_ANSWER)),
    ("--enable-chunked-prefill", start(OUT_OF_MEMORY, LOAD, enable_chunked_prefill=False)),
]
# fmt: on


@pytest.mark.parametrize(("cure", "log"), CURES, ids=[cure for cure, _ in CURES])
def test_the_cure_is_among_the_first_suggestions(cure, log):
    assert cure in first_advice(log)


@pytest.mark.parametrize(("lead", "log"), FALSE_LEADS, ids=[lead for lead, _ in FALSE_LEADS])
def test_what_cannot_help_is_not_suggested(lead, log):
    assert lead not in advice(log)


def test_a_start_that_sigterm_ended_is_no_failure_but_gets_a_hint():
    interrupt = traceback("KeyboardInterrupt: terminated", "vllm/entrypoints/openai/api_server.py in signal_handler")
    verdict = diagnose_text(text_of(starting(), raw(API, interrupt)))
    assert (verdict.state, verdict.cause) == ("stopped", None)
    assert "startupProbe" in verdict.warnings[0].advice[0]
