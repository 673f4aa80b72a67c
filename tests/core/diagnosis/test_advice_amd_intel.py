"""Failures on AMD's and Intel's hardware, on a CPU, and in OpenVINO Model Server."""

import pytest

from tests.support.cures import advice, assert_cure, first_advice, without_log
from tests.support.server_logs import NOT_FOUND, docker, ovms, sglang, vllm
from tests.support.vllm_logs import API, fails, said, starting, text_of

NO_MODULE = "ModuleNotFoundError: No module named"
LOADING = "Error during llm node initialization for models_path: /m exception:"
HUGE = "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 256.00 GiB."


def on(platform, error, *frames):
    found = said(API, f"Automatically detected platform {platform}.", stamp="03-09 10:13:59")
    return text_of(found, starting(1, version="0.18.0"), fails(0, error, *frames))


@pytest.mark.parametrize(
    ("log", "cure"),
    [
        # AMD
        (vllm("RuntimeError: CUDA error: HIPBLAS_STATUS_NOT_SUPPORTED when calling `hipblasLtMatmul`"), "PREFER_HIPBLASLT=0"),
        (vllm(HUGE, "vllm/v1/attention/ops/vit_attn_wrappers.py in apply_sdpa"), "AOTRITON_ENABLE_EXPERIMENTAL=1"),
        (vllm("AttributeError: /opt/rocm/lib/libamd_smi.so: undefined symbol: amdsmi_a"), "/opt/rocm/share/amd_smi"),
        (vllm(f"ImportError: libMIOpen.so.1: {NOT_FOUND}"), "/opt/rocm/lib"),
        (vllm(f"ImportError: libtorch_hip.so: {NOT_FOUND}"), "ROCm index"),
        (vllm("RuntimeError: Please use HIP_VISIBLE_DEVICES instead of ROCR_VISIBLE_DEVICES"), "unset"),
        (vllm("RuntimeError: miopenStatusInternalError"), "MIOPEN_USER_DB_PATH"),
        (vllm("RuntimeError: Only one platform plugin can be activated, but got: ['cuda', 'rocm']"), "two vendors"),
        (on("rocm", f"{NO_MODULE} 'flash_attn_2_cuda'"), "FLASH_ATTENTION_TRITON_AMD_ENABLE=TRUE"),
        (on("rocm", "AssertionError: Aiter MLA only supports 16 or 128 number of heads."), "TRITON_MLA"),
        (on("rocm", "ValueError:  The selected backend, ROCM_AITER_MLA,does not support block size 16."), "--block-size 1"),
        (vllm("ValueError:  The selected backend, TRITON_MLA,does not support block size 1.", block_size=1), "without --block-size"),
        (sglang("ValueError: could not convert string to float: ''", "sglang/srt/utils.py in get_amdgpu_memory_capacity"), "rocminfo"),
        (docker("Unable to find group render: no matching entries in group file."), "getent group render"),
        # Intel
        (vllm("RuntimeError: a.h:1:1: fatal error: level_zero/ze_api.h: No such file or directory"), "libze-dev"),
        (on("xpu", "ImportError: cannot import name 'intel' from 'triton._C.libtriton'"), "triton-xpu"),
        (on("xpu", "TypeError: 'function' object is not subscriptable", "vllm/v1/worker/block_table.py in compute_slot_mapping"), "triton-xpu"),
        (on("xpu", "RuntimeError: Only XE2 cutlass kernel is supported currently."), "--mm-encoder-attn-backend"),
        (on("xpu", "RuntimeError: The feature is not yet available for use with the SYCL Graph extension."), "--enforce-eager"),
        # CPU
        (on("cpu", "AssertionError: No enough allowed NUMA nodes to bind threads of 2 CPUWorkers."), "OMP_THREADS_BIND"),
        (on("cpu", "json.decoder.JSONDecodeError: Expecting value", "vllm/platforms/cpu.py in get_allowed_cpu_core_node_list"), "lscpu"),
        (on("cpu", "AttributeError: '_OpNamespace' '_C_utils' object has no attribute 'init_cpu_threads_env'"), "CPU wheel"),
        (on("cpu", "RuntimeError: libtcmalloc is not found in LD_PRELOAD."), "libtcmalloc_minimal"),
        (on("cpu", "torch._inductor.exc.InductorError: InvalidCxxCompiler: No working C++ compiler found"), "Install gcc and g++"),
        # OpenVINO Model Server
        (ovms("optimum-cli command failed."), "converted already"),
        (ovms("Error occurred while downloading GGUF model: a reason: b"), "--source_model"),
        (ovms("Failed to open mediapipe graph definition: a, file: /m/graph.pbtxt"), "--task"),
        (ovms('Unsupported tool_parser "a" specified in graph configuration.'), "upgrade"),
        (ovms("Models directory content indicates VLM pipeline, but pipeline type is set to non-VLM type."), "Remove pipeline_type"),
        (ovms("Libgit2 clone error: 16 message: the SSL certificate is invalid"), "SSL_CERT_LOCATIONS"),
        (ovms(f"{LOADING} bad allocation"), "RAM ran out"),
    ],
    ids=without_log,
)  # fmt: skip
def test_the_cure_is_among_the_first_three(log, cure):
    assert cure in first_advice(log)


@pytest.mark.parametrize(
    ("log", "cure", "not_this"),
    [
        (vllm("RuntimeError: HIP error: invalid device function"), "HSA_OVERRIDE_GFX_VERSION", "/dev/kfd"),
        (vllm(f"{NO_MODULE} 'aiter'"), "amd-aiter", "pip install"),
        (sglang(f"{NO_MODULE} 'aiter'"), "SGLANG_USE_AITER=0", "is there"),
        (vllm(f"{NO_MODULE} 'quark'"), "amd-quark", "'quark'"),
        (sglang(f"{NO_MODULE} 'sgl_kernel'", "aiter/ops/a.py in load"), "setup_rocm.py", "pip install"),
        (on("rocm", f"ImportError: libcudart.so.12: {NOT_FOUND}"), "wheels.vllm.ai/rocm", "CUDA 12"),
        (on("rocm", "AttributeError: '_OpNamespace' '_C' object has no attribute 'gptq_marlin_repack'"), "another format", "Reinstall"),
        (on("rocm", "RuntimeError: Sparse attention indexer ROCm path is only supported on AITER."), "AITER=1", "AITER=0"),
        (docker('error gathering device information while adding custom device "/dev/kfd": no such file or directory.'), "amdgpu", "NVIDIA"),
        (on("cpu", "RuntimeError: could not create a primitive"), "--dtype float32", "card"),
        (on("cpu", "NotImplementedError: MLA is not supported on CPU."), "another model", "setting"),
        (ovms(f"{NO_MODULE} 'encodings'"), "setupvars", "Install encodings"),
        (ovms(f"Exception catch: {NO_MODULE} 'pyovms' - will now terminate."), "lib/python", "Install pyovms"),
        (ovms(f"{LOADING} [load_gguf] gguf_tensor_to_f16 failed"), "own format", "pipeline_type"),
        (ovms("Error occurred in LLM executor: Sequence length (900) is longer than max number of tokens in batch (256)"), "dynamic_split_fuse", "pipeline_type"),
        (ovms(f"{LOADING} Exception from src/plugins/intel_npu/a.cpp:1: ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY"), "MAX_PROMPT_LEN", "HETERO"),
    ],
    ids=without_log,
)  # fmt: skip
def test_the_cure_replaces_advice_that_would_mislead(log, cure, not_this):
    assert_cure(log, cure, not_this)


def test_fp8_is_not_told_to_leave_the_only_library_that_has_it():
    error = "RuntimeError: CUDA error: HIPBLAS_STATUS_NOT_SUPPORTED when calling `hipblasLtMatmul`"
    assert "HIPBLASLT=0" not in advice(vllm(error, "vllm/w8a8_utils.py in torch_scaled_mm"))
