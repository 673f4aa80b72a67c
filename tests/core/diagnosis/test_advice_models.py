"""Checkpoints, tokenizers, drafts, downloads and kernels that are built at run time."""

import pytest

from tests.support.cures import advice, assert_cure, first_advice, without_log
from tests.support.server_logs import sglang, thrown, vllm
from tests.support.vllm_logs import starting, text_of, traceback

HUB = "huggingface_hub/file_download.py in http_get"
NINJA = "RuntimeError: Ninja build failed. Ninja output:\n"
UNKNOWN = "ValueError: Unknown quantization method: "
UNALIGNED = "ValueError: The input size is not aligned with the quantized weight shape."


@pytest.mark.parametrize(
    ("log", "cure"),
    [
        # Checkpoints
        (vllm(UNKNOWN + "bitsandbytes.", version="0.28.0"), "vllm-bnb-plugin"),
        (vllm(UNKNOWN + "gguf.", version="0.24.0"), "vllm-gguf-plugin"),
        (vllm("OSError: It looks like the config file at '/m/a.gguf' is not a valid JSON file.", version="0.24.0", model="/m/a.gguf"), "vllm-gguf-plugin"),
        (vllm("ValueError: GGUF model with architecture qwen35 is not supported yet."), "safetensors"),
        (vllm("ValueError: Detected some but not all shards of layers.0.qkv_proj are quantized."), "quantised alike"),
        (vllm("ValueError: Unable to find matching target for visual.qkv in the compressed-tensors config."), "ignore list"),
        (vllm("RuntimeError: Int8 not supported on SM120. Use FP8 quantization instead"), "FP8, NVFP4"),
        (vllm("TypeError: unsupported operand type(s) for *: 'int' and 'NoneType'", "vllm/model_executor/models/llama.py in __init__"), "head_dim"),
        (vllm("RuntimeError: The size of tensor a (4096) must match the size of tensor b (3584)", "vllm/lora/layers/base_linear.py in set_lora"), "adapter_config.json"),
        (sglang("ValueError: Cannot find the config file for awq", quantization="awq"), "without --quantization"),
        (sglang("ValueError: torch.bfloat16 is not supported for quantization method awq."), "--dtype float16"),
        # Tokenizers and processors
        (vllm("RuntimeError: Qwen3ReasoningParser reasoning parser could not locate think start/end tokens in the tokenizer!"), "--reasoning-parser"),
        (vllm("OSError: Found 0 files matching the pattern: `a`. Make sure that a Mistral tokenizer is present", tokenizer_mode="mistral"), "no tokenizer in Mistral's"),
        (vllm("OSError: Can't load tokenizer for '/m'."), "from the base model"),
        (vllm("ValueError: Tokenizer class QWenTokenizer does not exist or is not currently imported."), "--trust-remote-code"),
        (vllm("AttributeError: Qwen2TokenizerFast has no attribute start_image_token"), "tokenizer_config.json"),
        (vllm("ValueError: size must contain 'shortest_edge' and 'longest_edge' keys."), "rename min_pixels"),
        (vllm("ValueError: Unrecognized image processor in /m."), "copy preprocessor_config.json"),
        (vllm("RuntimeError: Expected there to be 1 prompt updates corresponding to 1 image items"), "chat template"),
        (vllm("RuntimeError: Qwen3-VL does not support AttentionBackendEnum.FLASHINFER backend now."), "TORCH_SDPA"),
        (sglang("RuntimeError: Chat template qwen is not a built-in template name or a valid chat template file path.", chat_template="qwen"), "the model's own"),
        # Drafts and flags
        (vllm("ValueError: Target and draft model should have the same vocabulary size."), "same tokenizer"),
        (vllm("NotImplementedError: Unsupported speculative method: 'mtp'", speculative_config={"method": "mtp"}), "no MTP layers"),
        (vllm("ValueError: num_speculative_tokens was provided but without speculative model."), "mtp or ngram"),
        (vllm("RuntimeError: Model does not support EAGLE3 interface", speculative_config={"method": "eagle3"}), "no EAGLE-3"),
        (vllm("NotImplementedError: Concurrent Partial Prefill is not supported.", max_num_partial_prefills=4), "without --max-num-partial-prefills"),
        (sglang("ValueError: Warning: Target model's context_length (131072) is greater than the derived context_length (2048)."), "draft model"),
        (sglang("ValueError: trtllm_mha backend only supports topk = 1 for speculative decoding."), "--speculative-eagle-topk 1"),
        (sglang("AssertionError: Pipeline parallelism is not compatible with overlap schedule, speculative decoding"), "in place of --pp-size"),
        # Downloads
        (vllm("HfHubHTTPError: 403 Forbidden: Please enable access to public gated repositories in your fine-grained token settings", HUB), "read token"),
        (vllm("huggingface_hub.errors.RevisionNotFoundError: 404 Client Error.", HUB), "--revision"),
        (vllm("requests.exceptions.ReadTimeout: HTTPSConnectionPool(host='hf.co', port=443): Read timed out.", HUB), "HF_HUB_DOWNLOAD_TIMEOUT"),
        (vllm("HFValidationError: Repo id must use alphanumeric chars, '-', '_' or '.'. The maximum length is 96: 'llama3:8b'."), "Ollama's names"),
        # Packages
        (text_of(starting(), [thrown("TypeAttr `__ffi_repr__` is already registered for type index 130.", "tvm::ffi::Error")]), "apache-tvm-ffi<0.1.12"),
        (vllm("ImportError: huggingface-hub>=0.34.0,<1.0 is required for a normal functioning of this module, but found huggingface-hub==1.0.1."), "'huggingface-hub>=0.34.0,<1.0'"),
        (vllm("ImportError: LlamaConverter requires the protobuf library but it was not found in your environment."), "pip install protobuf"),
        (vllm("ModuleNotFoundError: Could not import module 'ProcessorMixin'. Are this object's requirements defined correctly?"), "torchvision"),
        (vllm("ValueError: Your currently installed version of Keras is Keras 3, but this is not yet supported in Transformers."), "USE_TF=0"),
        # Compilers and old cards
        (vllm("PermissionError: [Errno 13] Permission denied: '/home/a/.cache/flashinfer'"), "FLASHINFER_WORKSPACE_BASE"),
        (vllm("PermissionError: [Errno 13] Permission denied: '/.triton'"), "TRITON_CACHE_DIR"),
        (vllm(NINJA + "/bin/sh: 1: c++: not found"), "build-essential"),
        (vllm(NINJA + 'mathcalls.h(79): error: exception specification is incompatible with that of previous function "cospi"'), "glibc"),
    ],
    ids=without_log,
)  # fmt: skip
def test_the_cure_is_among_the_first_three(log, cure):
    assert cure in first_advice(log)


@pytest.mark.parametrize(
    ("log", "cure", "not_this"),
    [
        (vllm(UNALIGNED, ranks=1), "another checkpoint", "--tensor-parallel-size"),
        (text_of(traceback(UNALIGNED)), "smaller tensor-parallel size", "64"),
        (vllm(UNALIGNED, ranks=4), "--tensor-parallel-size 2", "On one card"),
        (vllm("_pickle.UnpicklingError: Weights only load failed."), "safetensors", "compile cache"),
        (vllm(NINJA + "nvcc fatal   : Unsupported gpu architecture 'compute_70'"), "CUDA 12", "sm_120"),
        (vllm("RuntimeError: ptxas /tmp/a.ptx, line 1; error   : Feature '.bf16' requires .target sm_80 or higher"), "--dtype float16", "toolkit"),
        (sglang("RuntimeError: SGLang only supports sm75 and above."), "llama.cpp", "--attention-backend"),
    ],
    ids=without_log,
)  # fmt: skip
def test_what_cannot_help_is_left_out(log, cure, not_this):
    assert_cure(log, cure, not_this)


def test_a_release_with_bitsandbytes_built_in_is_not_sent_to_the_plugin():
    assert "plugin" not in advice(vllm(UNKNOWN + "bitsandbytes.", version="0.27.0"))
