"""Advice by the part that failed, for SGLang, TensorRT-LLM, Triton and TGI, and for the GPU's libraries under them."""

import pytest

from inferwatch.api import diagnose_text
from tests.support.cures import assert_cure, without_log
from tests.support.server_logs import STAMP, sglang, sglang_says, tgi, triton, triton_says, trtllm
from tests.support.vllm_logs import OUT_OF_MEMORY

LOADING = "Load weight begin. avail mem=70.00 GB"
CAPTURING = "Capture cuda graph begin. This can take up to several minutes."
WARMING_UP = "max_total_num_tokens=9000, chunked_prefill_size=2048"
FAULT = "RuntimeError: CUDA error: an illegal memory access was encountered"
UNKNOWN = "IndexError: list index out of range"
ATTENTION = "sglang/srt/layers/attention/"
PYNCCL = "sglang/srt/distributed/device_communicators/pynccl.py in __init__"
OPEN_SHARED = "torch/storage.py in _new_shared_cuda"
IMAGES_BY_IPC = "sglang/srt/multimodal/transport/cuda_ipc.py in rebuild"
BAD_HANDLE = "RuntimeError: CUDA error: invalid resource handle"
VISION = ATTENTION + "vision.py in forward"


def build_failed(reason):
    return sglang(f"RuntimeError: Ninja build failed. Ninja output:\n{reason}", after=CAPTURING)


@pytest.mark.parametrize(
    ("log", "cure", "not_this"),
    [
        (sglang("RuntimeError: conv_states.scalar_type() differs from the input's"), "SGLANG_MAMBA_CONV_DTYPE=float16", "graphs"),
        (sglang("AssertionError: capture_bs=[0]", after=CAPTURING), "so raise it", "lower --max-running"),
        (sglang("ValueError: pool memory leak detected! 3 slots"), "--page-size", "--mem-fraction-static"),
        (sglang(OUT_OF_MEMORY, VISION), "--disable-fast-image-processor", "--image-processor-backend"),
        (sglang(OUT_OF_MEMORY, VISION, image_processor_backend="auto"), "--image-processor-backend pil", "--disable-fast"),
        (sglang(FAULT, "sglang/srt/model_executor/piecewise_cuda_graph_runner.py in replay"), "--disable-piecewise-cuda-graph", "NCCL"),
        (sglang(BAD_HANDLE, IMAGES_BY_IPC, OPEN_SHARED, mm_feature_transport="cuda_ipc"), "--mm-feature-transport cpu", "graphs"),
        (sglang(BAD_HANDLE, OPEN_SHARED), "WSL2", "--mm-feature-transport"),
        (sglang("KeyError: 'layers.0.w'", "sglang/srt/models/a_mtp.py in load_weights", after=LOADING, speculative_algorithm="EAGLE"), "unquant", "graphs"),
        (sglang("AssertionError", "sglang/srt/layers/quantization/awq.py in create_weights", after=LOADING, quantization="awq"), "without --quantization", "graphs"),
        (sglang(UNKNOWN, "sglang/srt/layers/moe/moe_runner/flashinfer_trtllm.py in run"), "--moe-runner-backend", "--attention-backend"),
        (sglang(FAULT, ATTENTION + "triton_backend.py in forward", attention_backend="triton"), "--attention-backend flashinfer", "backend triton"),
        (sglang(UNKNOWN, ATTENTION + "dsa_backend.py in forward", "flashinfer/decode.py in run"), "--dsa-decode-backend", "backend triton"),
        (sglang(UNKNOWN, ATTENTION + "nsa_backend.py in forward"), "--nsa-decode-backend", "--dsa-"),
        (sglang(UNKNOWN, "flashinfer/gdn_decode.py in step"), "--linear-attn-decode-backend triton", "--attention-backend"),
        (sglang(FAULT, "sglang/srt/mem_cache/memory_pool_host.py in backup"), "--hicache-io-backend direct", "NCCL"),
        (sglang("RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED", mem_fraction_static=0.9), "--mem-fraction-static 0.85", "NCCL"),
        (sglang(UNKNOWN, after=CAPTURING), "--cuda-graph-max-bs", "overlap"),
        (sglang(UNKNOWN, "sglang/srt/managers/scheduler.py in event_loop_overlap"), "--disable-overlap-schedule", "graphs"),
        (sglang(FAULT, disable_cuda_graph=True), "--disable-overlap-schedule", "without graphs"),
        (sglang(FAULT, tp_size=2), "--disable-custom-all-reduce", "Less usual"),
        (sglang(FAULT, enable_hierarchical_cache=True), "without --enable-hierarchical-cache", "all-reduce"),
        (sglang("RuntimeError: CUDA error: device-side assert triggered", "sglang/srt/layers/sampler.py in sampling_from_probs_torch"), "graphs", "--sampling-backend"),
        (sglang("RuntimeError: DeepEP error: CPU recv timeout", after=WARMING_UP), "sglang.compile_deep_gemm", "NCCL_P2P"),
        (sglang_says(STAMP + "Rank 1 scheduler died during initialization (exit code: -11)", tp_size=2), "--disable-custom-all-reduce", "graphs"),
        (sglang(FAULT, PYNCCL, after="Init torch distributed begin.", tp_size=2), "newer NCCL", "graphs"),
        (sglang("RuntimeError: NCCL error: internal error", PYNCCL, tp_size=2), "NCCL_SOCKET_IFNAME", "iommu=pt"),
        (sglang("RuntimeError: NCCL error: unhandled cuda error: HIP error: invalid argument", PYNCCL, tp_size=2), "iommu=pt", "NVLS"),
        (sglang("socket.gaierror: [Errno -2] Name or service not known"), "/etc/hosts", "HF_TOKEN"),
        (sglang("RuntimeError: This allocator is off: expandable_segments is not supported"), "expandable_segments:False", "NCCL"),
        (build_failed("/usr/bin/ld: cannot find -lcudart: No such file or directory"), "libcudart.so to LIBRARY_PATH", "stubs"),
        (build_failed("a.h:3:10: fatal error: concepts: No such file or directory"), "gcc 11", "-dev packages"),
        (trtllm(OUT_OF_MEMORY, after="Loading weights concurrently:  9%|#| 9/100"), "LOAD_WEIGHTS_IN_PARALLEL=True", "--max_num_tokens"),
        (trtllm(UNKNOWN, "_torch/autotuner.py in choose_one"), "enable_autotuner: false", "attn_backend"),
        (trtllm(UNKNOWN, "_torch/attention_backend/trtllm.py in run"), "attn_backend", "speculative"),
        (trtllm(UNKNOWN, "_torch/speculative/mtp.py in forward"), "speculative_config", "attn_backend"),
        (trtllm(UNKNOWN, after="Running CUDA graph capture for 8 batch sizes"), "cuda_graph_config: null", "attn_backend"),
        (trtllm("RuntimeError: NIXL agent could not register its buffers"), "to UCX", "attn_backend"),
        (trtllm("AssertionError: tokens (9000) should be less than or equal to max_num_tokens (8192)"), "raise --max_num_tokens", "attn_backend"),
        (trtllm("ValueError: Pass `trust_remote_code=True` to run its code."), "--trust_remote_code", "--trust-remote-code"),
        (trtllm("RuntimeError: Failed, NCCL error a.cpp:9 'unhandled system error'"), "NCCL_P2P_DISABLE=1", "attn_backend"),
        (triton("Internal: ModuleNotFoundError: No module named 'yaml'"), "EXECUTION_ENV_PATH", "model.json"),
        (triton("Internal: TypeError: AsyncEngineArgs.__init__() got an unexpected keyword argument 'old'"), "old: remove it from model.json", "ONNX"),
        (triton("Internal: ImportError: cannot import name 'a'\\n\\nAt:\\n  /opt/tritonserver/backends/vllm/model.py(9): <module>"), "-vllm-python-py3", "model.json"),
        (triton("Invalid argument: unable to find backend library for backend 'tensorflow'"), "25.02", "model.json"),
        (tgi(UNKNOWN), "ATTENTION=paged", "FlashInfer"),
    ],
    ids=without_log,
)  # fmt: skip
def test_the_part_that_failed_decides_the_cure(log, cure, not_this):
    assert_cure(log, cure, not_this)


def test_unusual_settings_and_another_release_share_one_suggestion():
    said = diagnose_text(sglang(FAULT, enable_dp_attention=True)).cause.advice
    assert [("--enable-dp-attention" in one) for one in said if "regression" in one] == [True]


def test_a_cure_for_one_library_comes_last_where_the_stack_is_not_known():
    cause = diagnose_text(triton_says("Signal (11) received.")).cause
    assert "--allow-gpu-metrics" in cause.advice[-1] and not cause.fixes


@pytest.mark.parametrize(
    ("log", "cure"),
    [
        (sglang("ValueError: The dtype of k torch.float16 does not match the planned one", after=CAPTURING), "--dtype"),
        (triton_says("error: creating server: Invalid argument: unable to find 'libtriton_onnxruntime_onnx.so' for model 'a'"), 'platform: "onnxruntime_onnx"'),
        (trtllm("NotImplementedError: The given huggingface model architecture A is not supported in TRT-LLM yet", after="Using LLM with TensorRT backend"), "--backend pytorch"),
        ('Error: ArgumentValidation("`max_input_tokens`(9) must be < `max_total_tokens`(8)")\n', "--max-total-tokens"),
    ],
    ids=without_log,
)  # fmt: skip
def test_settings_that_do_not_suit_each_other_are_named_first(log, cure):
    assert cure in diagnose_text(log).cause.advice[0]
