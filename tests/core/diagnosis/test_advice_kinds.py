"""Advice for kinds of failure that one message, or an earlier line of the launch, tells apart."""

import pytest

from inferwatch.api import diagnose_text
from tests.support.cures import advice, assert_cure, without_log
from tests.support.server_logs import (
    LISTENING,
    NCCL_FAILED,
    RADEON,
    STAMP,
    llama,
    logged,
    ollama,
    sglang,
    sglang_says,
    thrown,
    vllm,
)
from tests.support.vllm_logs import OUT_OF_MEMORY, RUNNER, fails, ready, starting, text_of, traceback

APU = "  Device 1: AMD Radeon Graphics, gfx1036 (0x1036), VMM: no, Wave Size: 32"
DEVICE_LOST = thrown("vk::Queue::submit: ErrorDeviceLost", "vk::DeviceLostError")


def pull(reason):
    return ollama(f"Error: pull model manifest: {reason}")


def refused(reason):
    return f"usage: vllm serve [model_tag] [options]\nvllm serve: error: argument {reason}\n"


def unrecognized(flag):
    return f"usage: vllm [-h]\nvllm: error: unrecognized arguments: {flag}\n"


def crashed(thread, file):
    """With the stacks that Python's fault handler prints."""
    other = [
        "Thread 0x01 (most recent call first):",
        '  File "/v/site-packages/vllm/custom_all_reduce.py", line 1 in wait',
        "",
    ]
    own = [f"{thread} 0x02 (most recent call first):", f'  File "/v/site-packages/{file}", line 1 in run']
    return text_of(starting(), ready(), ["Fatal Python error: Segmentation fault", ""], other, own)


@pytest.mark.parametrize(
    ("log", "cure", "not_this"),
    [
        (pull("x509: certificate is valid for a.example, not b.example"), "/etc/hosts", "proxy"),
        (pull("x509: certificate signed by unknown authority"), "proxy", "/etc/hosts"),
        (pull("x509: certificate has expired or is not yet valid"), "clock", "signing"),
        (pull("dial tcp: lookup b.example: no such host"), "DNS", "certificate"),
        (pull("412:"), "newer Ollama", "HTTPS_PROXY"),
        (pull("400: The specified repository contains sharded GGUF."), "--merge", "HTTPS_PROXY"),
        (llama("llama_model_load: error loading model: key not found in model: a.b"), "convert it again", "mmproj"),
        (llama("ggml_vulkan: device Vulkan0 does not support 16-bit storage.", "main: exiting due to model loading error"), "--device none", "render group"),
        (llama("error: invalid argument: -zz"), "without -zz", "Did you mean"),
        (refused("--speculative-config/-sc: Value mtp cannot be converted to <function loads at 0x1>."), "single quotes", "entrypoint"),
        (refused("--compilation-config/-cc: expected one argument"), "entrypoint", "single quotes"),
        (vllm("ValueError: The checkpoint has model type `newnet` but Transformers does not recognize it."), "pip install -U transformers", "regression"),
        (vllm("OSError: /m does not appear to have a file named preprocessor_config.json."), "base model", "LoRA"),
        (vllm("OSError: libavutil.so.60: cannot open shared object file"), "install ffmpeg", "torchcodec was"),
        (vllm("OSError: libnvrtc.so.13: cannot open shared object file", "torchcodec/ops.py in load"), "torchcodec was", "ffmpeg"),
        (vllm("TypeError: wrap() got an unexpected keyword argument 'a'", "cutlass/tvm_ffi_provider.py in wrap"), "apache-tvm-ffi", "version of nvidia-cutlass-dsl does"),
        (vllm("RuntimeError: Failed to load cubin for fmhaKernel"), "flashinfer-cubin", "HF_TOKEN"),
        (vllm("RuntimeError: HIP error: invalid device ordinal"), "ROCR_VISIBLE_DEVICES", "NVIDIA"),
        (vllm("RuntimeError: cuFileBufRegister failed", RUNNER + "load_model", load_format="fastsafetensors"), "fast loader", "not be in that format"),
        (vllm(NCCL_FAILED, nnodes=2), "NCCL_IB_GID_INDEX", "itself suggests"),
        (vllm(NCCL_FAILED), "/dev/shm", "NCCL_IB_GID_INDEX"),
        (vllm("RuntimeError: Call to ibv_modify_qp failed with 61"), "unset NCCL_IB_GID_INDEX", "a bug"),
        (sglang("ValueError: It is not compatible when using --a-mode no_buffer. Please use --a-mode extra_buffer."), "use --a-mode extra_buffer", 'suggests: "using'),
        (unrecognized("--enable-metrics"), "a flag of SGLang", "Did you mean"),
        (unrecognized("--enforce-eagre"), "Did you mean --enforce-eager?", "usage"),
        (refused("--tool-call-parser: invalid choice: 'newnet' (choose from 'hermes')"), "upgrade vLLM", "Did you mean"),
        (vllm("ImportError: libxcb.so.1: cannot open shared object file: No such file or directory"), "apt install libxcb1", "chmod"),
        (vllm("ImportError: libxcb.so.1: cannot open shared object file: Permission denied"), "chmod", "apt install libxcb1"),
        (vllm("FileNotFoundError: [Errno 2] No such file or directory: 'ninja'"), "ninja-build", "probably damaged"),
        (vllm("RuntimeError: Ninja build failed: nvcc fatal   : Unknown option '-new'"), "newer CUDA toolkit", "itself suggests"),
        (vllm("RuntimeError: Ninja build failed: nvcc fatal   : Unsupported gpu architecture 'compute_61'"), "toolkit", "newer CUDA toolkit"),
        (vllm(OUT_OF_MEMORY, "vllm/v1/worker/gpu_worker.py in initialize_from_config"), "The cache left too little", "even to start"),
        (sglang("ValueError: q is torch.bfloat16, and k is not", dtype="float16"), "--dtype bfloat16", "--dtype float16"),
        (text_of(["xpu.py:6: UserWarning: XPU device count is zero!"], traceback("RuntimeError: Failed to infer device type")), "sycl-ls", "nvidia-smi"),
        (ollama(logged('"inference compute" library=rocm'), "rocBLAS error: Could not initialize Tensile host: No devices found"), "/dev/kfd", "HSA_OVERRIDE"),
        (llama(LISTENING, "CUDA error: peer access has not been enabled"), "--split-mode layer", "Xid"),
        (llama(LISTENING, "CUDA error: an unsupported value or parameter was passed to the function"), "GGML_CUDA_DISABLE_GRAPHS=1", "this card's architecture"),
        (llama("/src/mtmd/clip.cpp:9: Unknown projector type", "libmtmd.so(clip_init+0x1)[0x7f00]", "Aborted (core dumped)"), "leave out --mmproj", "0x7f00"),
        (text_of(["system_info: n_threads = 8 / 16 | CPU : AVX2 = 1", "Illegal instruction (core dumped)"]), "GGML_NATIVE=OFF", "pip"),
        (ollama("Error: error starting the external llama server: fork/exec /tmp/o/runner: permission denied"), "noexec", "reinstall"),
        (sglang("ValueError: Model architectures ['NewNet'] are not supported for now."), "Ignore import error", "--model-impl"),
        (vllm("ModuleNotFoundError: No module named 'vllm.part'", "vllm/main.py in <module>"), "another directory", "vllm is there"),
        (vllm("ModuleNotFoundError: No module named 'numba.part'", "vllm/main.py in <module>"), "numba is there", "source tree"),
        (vllm("RuntimeError: No HIP GPUs are available"), "Docker Desktop", "nvidia-smi"),
        (llama(APU, "ROCm error: device kernel image is invalid"), "It runs on the integrated GPU", "NVIDIA"),
        (vllm("AttributeError: 'NewConfig' object has no attribute 'vocab_size'"), "pgrade vLLM", "LFS"),
        (sglang("RuntimeError: HIP error: operation not permitted on an event last recorded in a capturing stream"), "ROCm 7.2.1", "NVIDIA"),
        (sglang_says(STAMP + "Load weight begin. avail mem=80.00 GB", STAMP + "Load weight end. type=A, avail mem=40.00 GB", *traceback("RuntimeError: Not enough memory. Please try to increase --mem-fraction-static."), mem_fraction_static=0.2), "--mem-fraction-static 0.60", "0.25"),
        (crashed("Current thread", "flashinfer/decode.py"), "--attention-backend TRITON_ATTN", "all-reduce"),
        (crashed("Current thread", "lmcache/ops.py"), "It crashed in lmcache, at run (ops.py)", "--attention-backend"),
        (crashed("Thread", "flashinfer/decode.py"), "reinstall them together", "flashinfer"),
        (sglang("AssertionError: Mamba extra_buffer is only supported on CUDA devices"), "--disable-radix-cache", "itself suggests"),
        (sglang("RuntimeError: Assertion error 'x.size(0) <= num_max_dispatch_tokens_per_rank'"), "up to 1024", "NCCL"),
        (sglang("OSError: [Errno 22] Invalid argument", "sglang/srt/utils/common.py in set_gpu_proc_affinity"), "SGLANG_SET_CPU_AFFINITY=0", "psutil"),
        (sglang("RuntimeError: cudaHostRegister failed (rc=1)", enable_hierarchical_cache=True), "--hicache-ratio", "a bug"),
        (sglang("ValueError: No GPU memory values found."), "MIG", "Change the flag"),
        (vllm("zmq.error.ZMQError: Cannot assign requested address", "vllm/nixl_connector.py in listen"), "SIDE_CHANNEL_HOST", "VLLM_HOST_IP"),
        (vllm("KeyError: 'model.layers.9.w'", "vllm/models/a_mtp.py in load_weights", speculative_config={"method": "mtp"}), "without --speculative-config", "a bug"),
        (vllm("ImportError: /lib/libstdc++.so.6: version `CXXABI_1.3.15' not found"), "LD_LIBRARY_PATH", "PyTorch"),
        (text_of(starting(), ready(), fails(0, "RuntimeError: CUDA error: device-side assert triggered", "vllm/v1/spec_decode/eagle.py in propose")), "max_position_embeddings", "ROCm"),
    ],
    ids=without_log,
)  # fmt: skip
def test_a_kind_of_failure_gets_its_own_cure(log, cure, not_this):
    assert_cure(log, cure, not_this)


def test_an_integrated_gpu_is_to_be_hidden_only_beside_a_card():
    error = "ROCm error: out of memory"
    assert advice(llama(RADEON, APU, error)).startswith("ROCm also uses the integrated GPU")
    assert "hide" not in advice(llama(APU, error)) + advice(llama(RADEON, error))


@pytest.mark.parametrize(("uma", "build", "is_blamed"), [(1, 9000, True), (0, 9000, False), (1, 5000, False)])
def test_the_prompt_cache_is_blamed_where_the_gpu_shares_the_ram(uma, build, is_blamed):
    device = f"ggml_vulkan: 0 = Radeon Graphics (radv) | uma: {uma} | fp16: 1"
    assert ("--cache-ram 0" in advice(llama(device, LISTENING, DEVICE_LOST, build=build))) == is_blamed


def test_a_driver_that_ollama_refused_leads_the_advice():
    death = logged('"error loading llama server" error="llama runner process has terminated: exit status 2"')
    too_old = logged('"NVIDIA driver too old" driver=535')
    no_card = logged('"Unable to load cudart" error="your nvidia driver is too old or missing"')
    assert advice(ollama(too_old, death)).startswith("Ollama had refused the GPU's driver")
    assert "refused" not in advice(ollama(no_card, death))


def test_the_library_that_sglangs_kernels_lack_is_named():
    error = (
        "ImportError: \n[sgl_kernel] CRITICAL: Could not load any common_ops library!\n\n"
        "Error details from previous import attempts:\n- ImportError: libnvrtc.so.12: cannot open shared object file"
    )
    assert advice(sglang(error)).startswith("These kernels were built for CUDA 12")


def test_weights_that_do_not_fit_are_no_regression():
    assert "regression" not in advice(vllm(OUT_OF_MEMORY, RUNNER + "load_model"))
    assert "regression" in advice(text_of(starting(), ready(), fails(0, OUT_OF_MEMORY)))


def test_going_back_to_an_earlier_release_is_said_once():
    log = vllm("RuntimeError: Assertion error: Unknown SF transformation", RUNNER + "load_model", version="0.24.0")
    assert advice(log).count("regression") == 1


def test_a_long_flag_with_one_hyphen_gets_two():
    fix = diagnose_text("vllm: error: unrecognized arguments: -enforce-eager").cause.fixes[0]
    assert (fix.set, fix.unset) == ({"--enforce-eager": ""}, ("-enforce-eager",))


def test_deterministic_kernels_are_blamed_only_where_they_failed():
    error = "triton.runtime.errors.OutOfResources: out of resource: shared memory, Required: 9, Hardware limit: 8."
    frame, flags = "sglang/srt/batch_invariant_ops/ops.py in matmul", {"enable_deterministic_inference": True}
    assert "without --enable-deterministic-inference" in advice(sglang(error, frame, **flags))
    assert "kernels for deterministic" not in advice(sglang(error, **flags))


def test_nccls_invalid_usage_points_at_versions_before_peer_to_peer():
    said = advice(vllm("RuntimeError: NCCL error: invalid usage (run with NCCL_DEBUG=INFO for details)"))
    assert said.startswith("NCCL may have been built for another CUDA")


FAULT = "RuntimeError: CUDA error: an illegal memory access was encountered"
ATTENTION = "vllm/v1/attention/backends/"


@pytest.mark.parametrize(
    ("frame", "switch"),
    [
        (ATTENTION + "mla/flashmla.py in forward_mqa", "--attention-backend TRITON_MLA"),
        ("flashinfer/decode.py in trtllm_batch_decode_with_kv_cache", "use_trtllm_attention"),
        ("vllm/vllm_flash_attn/cute/interface.py in forward", "flash_attn_version"),
        ("vllm/_custom_ops.py in wvSplitK", "VLLM_ROCM_USE_SKINNY_GEMM=0"),
        ("vllm/_custom_ops.py in grouped_topk", "VLLM_USE_FUSED_MOE_GROUPED_TOPK=0"),
        ("flashinfer/gemm/gemm_base.py in fp8_blockscale_gemm_sm90", "VLLM_BLOCKSCALE_FP8_GEMM_FLASHINFER=0"),
        ("vllm/distributed/flashinfer_all_reduce.py in all_reduce", "VLLM_ALLREDUCE_USE_FLASHINFER=0"),
    ],
)
def test_an_optional_part_of_vllm_gets_its_switch(frame, switch):
    error = "RuntimeError: an illegal memory access was encountered"
    assert switch in advice(vllm(error, frame, version="0.32.0"))
    assert switch not in advice(vllm(error, RUNNER + "execute_model", version="0.32.0"))


@pytest.mark.parametrize(
    ("error", "frame", "switch"),
    [
        (FAULT, "layers/flashinfer_comm_fusion.py in fuse", "--enforce-disable-flashinfer-allreduce-fusion"),
        (FAULT, "layers/attention/vision.py in forward", "--mm-attention-backend sdpa"),
        (FAULT, "layers/quantization/fp8_utils.py in cutlass_w8a8_block_fp8_linear", "--fp8-gemm-backend triton"),
        (FAULT, "lora/backend/chunked_backend.py in prepare_lora_batch", "--lora-backend triton"),
        ("AssertionError", "constrained/xgrammar_backend.py in accept_token", "--grammar-backend"),
        ("KeyError: 'mlp.shared_experts.up_proj.weight'", "models/a.py in load_weights", "--disable-shared-experts"),
    ],
)
def test_an_optional_part_of_sglang_gets_its_switch(error, frame, switch):
    assert switch in advice(sglang(error, f"sglang/srt/{frame}"))
    assert switch not in advice(sglang(FAULT))


def test_latent_attention_gets_no_backend_that_it_would_refuse():
    dense = advice(vllm(FAULT, ATTENTION + "mla/flashinfer_mla.py in forward", "flashinfer/decode.py in run"))
    assert "TRITON_MLA" in dense
    assert "TRITON_ATTN" not in dense
    assert "TRITON_" not in advice(vllm(FAULT, ATTENTION + "mla/flashmla_sparse.py in forward"))


def test_xformers_is_no_cure_for_itself():
    assert "XFORMERS" not in advice(vllm(FAULT, "xformers/ops/fmha/flash.py in apply", version="0.10.2"))


def test_any_exception_during_graph_capture_points_at_the_graphs():
    assert "PIECEWISE" in advice(vllm("AssertionError", RUNNER + "capture_model"))


def test_a_flag_is_recognised_by_its_name_in_prose():
    error, frame = "ValueError: Sleep mode is not supported on current platform.", "vllm/config/model.py in check"
    assert "without --enable-sleep-mode" in advice(vllm(error, frame, enable_sleep_mode=True))


def test_the_words_to_search_for_tell_this_failure_from_others():
    assert '"AssertionError" "prepare"' in advice(vllm("AssertionError", RUNNER + "prepare"))
    wrapped = '"error loading llama server" error="llama runner process has terminated: GGML_ASSERT(rows) failed"'
    assert '"GGML_ASSERT(rows) failed"' in advice(ollama(logged(wrapped).replace("INFO", "ERROR")))


@pytest.mark.parametrize(
    ("log", "cure"),
    [
        (llama("llama_model_load: error loading model: read error: Invalid argument"), "Direct I/O"),
        (llama("/src/ggml-cuda/ggml-cuda.cu:1: GGML_ASSERT(!split) failed"), "--split-mode layer"),
        (llama("/src/llama-kv-cache.cpp:1: GGML_ASSERT(state_read_meta(io)) failed"), "--cache-ram 0"),
        (sglang("ValueError: For FP4 quantization, use ModelOptFp4Config."), "--quantization modelopt_fp4"),
        (vllm("RuntimeError: NCCL error: Call to ibv_reg_mr failed with error Cannot allocate memory"), "memlock"),
        (vllm("RuntimeError: rocblaslt error: Could not load /lib/TensileLibrary_lazy_gfx942.dat"), "ulimit -n"),
        (vllm("RuntimeError: numa_migrate_pages failed. errno: 1"), "SYS_NICE"),
        (vllm("RuntimeError: /root/.cache/flashinfer/a/b.so: undefined symbol: _Z1f"), "remove ~/.cache/flashinfer"),
        (vllm("AssertionError: Torch not compiled with CUDA enabled"), "a build without CUDA"),
        (
            llama(
                "get_repo_commit: error: HTTPLIB failed: Could not establish connection",
                "error: failed to download model from Hugging Face",
            ),
            "Behind a proxy",
        ),
        (
            ollama("Error: llama runner process has terminated: cudaMalloc failed: out of memory").replace(
                "0.24.0", "0.5.7"
            ),
            "num_ctx",
        ),
        (vllm("ImportError: Requires Flash-Attention version >=2.7,<=2.8 but got 2.9."), "'flash-attn>=2.7,<=2.8'"),
        (
            "Couldn't find '/srv/.ollama/id_ed25519'. Generating new private key.\n"
            "Error: could not create directory mkdir /srv: permission denied\n",
            "chown",
        ),
    ],
)
def test_a_message_with_a_cure_of_its_own(log, cure):
    assert cure in advice(log)


def test_a_warm_up_that_does_not_fit_is_not_put_down_to_the_weights():
    log = (
        "2026-03-09T10:00:00.000000Z  INFO shard-manager: text_generation_launcher: Starting shard rank=0\n"
        "2026-03-09T10:01:00.000000Z ERROR warmup: text_generation_client: Server error: "
        "Not enough memory to handle 8192 prefill tokens.\nError: WebserverFailed\n"
    )
    assert advice(log).startswith("Warm up with fewer tokens")


def test_the_card_is_known_from_llama_servers_short_list_of_devices():
    device = "0.00.100.000 I   - Vulkan0 : AMD Radeon Graphics (RADV RENOIR) (8192 MiB, 8000 MiB free)"
    assert "amdgpu.lockup_timeout" in advice(llama(device, LISTENING, DEVICE_LOST))
