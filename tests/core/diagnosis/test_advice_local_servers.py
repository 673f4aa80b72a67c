"""Advice for llama.cpp, Ollama and OpenVINO Model Server: the cure is among the first three suggestions."""

import pytest

from inferwatch.api import diagnose_text
from tests.support.cures import assert_cure, without_log
from tests.support.server_logs import (
    GAVE_UP,
    LISTENING,
    LOADING,
    RADEON,
    died,
    llama,
    logged,
    not_loaded,
    ollama,
    thrown,
)

GEFORCE = "  Device 0: NVIDIA GeForce RTX 4080, compute capability 8.9, VMM: yes"
SEGFAULT = "Segmentation fault (core dumped)"
DEVICE_LOST = "vk::Queue::submit: ErrorDeviceLost"
ASSERTION = "/src/ggml/src/ggml.c:10: GGML_ASSERT(a->ne[0] == b->ne[0]) failed"
TOO_MANY_SPLITS = "/src/ggml/src/ggml-backend.cpp:10: GGML_ASSERT(n < GGML_SCHED_MAX_SPLIT_INPUTS) failed"
NO_ROOM = "allocating 900.00 MiB on device 0: cudaMalloc failed: out of memory"
ODD_HEADS = "llama.cpp:10: GGML_ASSERT(hparams.n_embd_head_v % ggml_blck_size(type_v) == 0) failed"
IN_USE = "Memory critical error by agent node-0 (Agent handle: 0x1) on address 0x2. Reason: Memory in use."
V_CACHE = "llama_init_from_model: quantized V cache was requested, but this requires Flash Attention"


def vulkan(card):
    return f"ggml_vulkan: Found 1 Vulkan devices:\nggml_vulkan: 0 = {card} | uma: 0 | fp16: 1"


def gpu_error(error, function="ggml_backend_cuda_synchronize"):
    return f"{error}\n  current device: 0, in function {function} at /src/ggml/src/ggml-cuda/ggml-cuda.cu:10"


def ovms(*errors):
    start = "[2026-03-09 10:00:00.000][1][serving][info][server.cpp:1] OpenVINO Model Server 2026.2.0"
    return "\n".join([start, *(f"[2026-03-09 10:00:01.000][1][serving][error][a.cpp:1] {one}" for one in errors), ""])


OLLAMA_RADEON = logged('"inference compute" id=0 library=ROCm compute=gfx1201 description="AMD Radeon RX 9070"')
NOT_INITIALISED = "Error during LLM node resources initialization: The LLM Node resource initialization failed"


@pytest.mark.parametrize(
    ("log", "cure", "not_this"),
    [
        (llama(LOADING, ASSERTION), "upgrade llama.cpp", "--cache-ram"),
        (llama(LOADING, ASSERTION), "current conversion", "--flash-attn"),
        (llama(LISTENING, ASSERTION), "--parallel 1", "conversion"),
        (llama("srv    load_model: initializing slots, n_slots = 1", LISTENING, ASSERTION), "--cache-ram 0", "--parallel"),
        (llama(LISTENING, "/src/common/common.cpp:10: failed to remove sequence 1 with p0=5, p1=-1"), "--cache-ram 0", "conversion"),
        (llama("+ llama-server -m m.gguf --cache-reuse 64", LISTENING, ASSERTION), "--cache-reuse", "conversion"),
        (llama(LISTENING, "/src/ggml/src/ggml-cuda/norm.cu:10: GGML_ASSERT(ne00 > 0) failed"), "another quantisation", "conversion"),
        (llama(LOADING, "/src/src/llama-mmap.cpp:10: GGML_ASSERT(addr) failed"), "--mlock", "--parallel"),
        (llama(LOADING, TOO_MANY_SPLITS), "--fit off", "num_gpu"),
        (llama(LOADING, TOO_MANY_SPLITS, build=7000), "fewer devices", "--fit"),
        (llama(LOADING, V_CACHE, GAVE_UP), "--cache-type-v f16", "Ampere"),
        (llama(GEFORCE, LISTENING, gpu_error("CUDA error: invalid argument")), "CMAKE_CUDA_ARCHITECTURES", "ROCm"),
        (llama(GEFORCE, LISTENING, gpu_error("CUDA error: out of memory", "alloc")), "GGML_CUDA_NO_VMM", "page file"),
        (llama(GEFORCE, LOADING, gpu_error("CUDA error: shared object initialization failed")), "page file", "GGML_CUDA_PDL"),
        (llama(GEFORCE, LOADING, gpu_error("CUDA error: unknown error", "ggml_cuda_kernel_can_use_pdl")), "GGML_CUDA_PDL=0", "page file"),
        (llama(GEFORCE, LOADING, gpu_error("CUDA error: unhandled system error (run with NCCL_DEBUG=INFO for details)")), "--shm-size", "page file"),
        (llama(LOADING, "NvMapMemAllocInternalTagged: 1 error 12", NO_ROOM, GAVE_UP), "drop_caches", "page file"),
        (llama(RADEON, LOADING, SEGFAULT), "another ROCm version", "Mesa"),
        (llama(RADEON, LOADING, gpu_error("ROCm error: invalid device function")), "GPU_TARGETS", "CMAKE_CUDA"),
        (llama(RADEON, LOADING, gpu_error("ROCm error: out of memory", "stream")), "Vulkan", "NO_VMM"),
        (llama(vulkan("AMD Radeon RX 9070 (radv)"), LOADING, SEGFAULT), "VK_LOADER_LAYERS_DISABLE", "ROCm"),
        (llama(vulkan("AMD Radeon 780M (radv)"), "radv/amdgpu: Not enough memory for command submission.", thrown(DEVICE_LOST)), "fewer layers", "lockup_timeout"),
        (llama(vulkan("Intel(R) Iris(R) Xe Graphics"), LISTENING, thrown(DEVICE_LOST)), "--ubatch-size", "COOPMAT"),
        (llama(LOADING, "Process finished with exit code -1073741819 (0xC0000005)"), "Visual C++", "Mesa"),
        (llama(LOADING, thrown("Unexpected token at row 3, column 9:")), "--chat-template", "--no-jinja"),
        (llama(LISTENING, thrown("Invalid diff: 'a' not found at start of 'b'")), "--no-jinja", "--parallel"),
        (llama(LOADING, "clip_init: failed to load model 'p.gguf': unknown projector type: new", GAVE_UP), "--no-mmproj", "--no-mtp"),
        (not_loaded("missing tensor 'blk.48.attn_norm.weight'"), "--no-mtp", "mmproj"),
        (not_loaded("missing tensor 'blk.0.attn_norm.weight'"), "current conversion", "--no-mtp"),
        (not_loaded("invalid vector subscript"), "--n-gpu-layers", "--no-mtp"),
        (ollama(died("unknown model architecture: 'mllama'"), version="0.31.0"), "downgrade", "probably newer"),
        (ollama(died("unknown model architecture: 'mllama'"), version="0.3.0"), "Upgrade Ollama", "dropped"),
        (ollama(died("signal: segmentation fault"), version="0.31.1"), "0.32.2", "ROCm"),
        (ollama(died("signal: segmentation fault"), version="0.32.2"), "Ollama's library", "AMX"),
        (ollama(died("exit status 0xc0000135")), "Visual C++", "AMX"),
        (ollama(ASSERTION), "upgrade Ollama", "--parallel"),
        (ollama(TOO_MANY_SPLITS), "num_gpu", "--fit"),
        (ollama(V_CACHE), "OLLAMA_KV_CACHE_TYPE=f16", "Ampere"),
        (ollama(NO_ROOM, died("exit status 2")), "downgrade", "LLAMA_ARG_FIT_TARGET"),
        (ollama(NO_ROOM, died("exit status 1"), version="0.31.0"), "LLAMA_ARG_FIT_TARGET=2048", "OLLAMA_GPU_OVERHEAD"),
        (ollama(gpu_error("CUDA error: unknown error")), "OLLAMA_LLM_LIBRARY", "CMAKE"),
        (ollama(OLLAMA_RADEON, died("exit status 2")), "OLLAMA_VULKAN=1", "cuda_v12"),
        (ollama(OLLAMA_RADEON, gpu_error("ROCm error: invalid device function")), "OLLAMA_VULKAN=1", "GPU_TARGETS"),
        (ollama("panic: failed to decode batch: could not find a kv cache slot"), "OLLAMA_NUM_PARALLEL=1", "imported"),
        (ollama("panic: caching disabled but unable to fit entire input in a batch"), "num_batch", "imported"),
        (ollama("panic: runtime error: invalid memory address or nil pointer dereference", died("exit status 2")), "Ollama's library", "num_batch"),
        (ollama("unexpected fault address 0x10", "fatal error: fault", died("exit status 2")), "reinstall", "num_batch"),
        (ollama(logged('"embedding generation failed" error="do embedding request: EOF"')), "shorter", "AMX"),
        (ollama(logged('"Load failed" error="mlx runner failed: Error: MLX not available: no library"')), "GGUF tag", "OOM"),
        (ollama("Error: unable to load model: /m/blobs/sha256-1"), "upgrade Ollama", "ROCm"),
        (ollama("Error: pull model manifest: ssh: no key found"), "id_ed25519", "HTTPS_PROXY"),
        (ollama("Error: max retries exceeded: net/http: TLS handshake timeout"), "firewall", "id_ed25519"),
        ("Error: listen tcp 10.0.0.9:11434: bind: cannot assign requested address\n", "0.0.0.0", "runs already"),
        ("Error: listen tcp 127.0.0.1:11434: bind: An attempt was made to access a socket in a way forbidden by its access permissions.\n", "winnat", "runs already"),
        (ovms(NOT_INITIALISED), "--pipeline_type LM", "--user"),
        (ovms(NOT_INITIALISED), "downgrade", "--user"),
        (ovms("Libgit2 clone error: 2 message: failed to make directory 'm': Permission denied"), "--user", "HF_TOKEN"),
        (ovms("Trying to pull a/b from HuggingFace but missing optimum-intel."), "-py", "HF_TOKEN"),
    ],
    ids=without_log,
)  # fmt: skip
def test_a_failure_gets_its_cure(log, cure, not_this):
    assert_cure(log, cure, not_this)


@pytest.mark.parametrize(("build", "has_it"), [(6722, False), (6723, True)])
def test_the_prompt_cache_is_named_only_to_builds_that_have_it(build, has_it):
    said = diagnose_text(llama(LISTENING, ASSERTION, build=build)).cause.advice
    assert ("--cache-ram" in " ".join(said)) == has_it


def test_a_build_that_cannot_fit_a_model_by_itself_is_still_told_to_offload_less():
    said = " ".join(diagnose_text(llama(LISTENING, "CUDA error: out of memory", build=7000)).cause.advice)
    assert "--n-gpu-layers" in said
    assert "--fit" not in said


@pytest.mark.parametrize(
    ("log", "cure"),
    [
        ("main: couldn't bind HTTP server socket, hostname: 127.0.0.1, port: 8081\n", "ss -ltnp"),
        (llama(LOADING, "ERROR: vkDestroyBuffer: Invalid device [VUID-vkDestroyBuffer-device-parameter]"), "driver"),
        (llama(LOADING, ODD_HEADS), "--cache-type-v f16"),
        (ollama(died(ODD_HEADS)), "OLLAMA_KV_CACHE_TYPE=f16"),
        (llama(RADEON, "load_tensors: loading model tensors, this can take a while... (mmap = false)", IN_USE), "--no-mmap"),
    ],
    ids=without_log,
)  # fmt: skip
def test_a_failure_with_one_known_cause_leads_with_its_cure(log, cure):
    assert cure in " ".join(diagnose_text(log).cause.advice[:2])


def test_strix_halos_known_issue_is_kept_from_other_cards():
    assert "Strix" in diagnose_text(llama(LOADING, IN_USE)).cause.advice[0]
    assert "Strix" not in " ".join(diagnose_text(llama(RADEON, LOADING, IN_USE)).cause.advice)


def test_a_fault_in_the_quantised_kernels_names_the_build_without_them_before_any_upgrade():
    fault = "CUDA error: an illegal memory access was encountered"
    in_mmq = diagnose_text(llama(GEFORCE, LISTENING, gpu_error(fault, "launch_mul_mat_q"))).cause.advice
    elsewhere = diagnose_text(llama(GEFORCE, LISTENING, gpu_error(fault))).cause.advice
    assert "FORCE_CUBLAS" in in_mmq[2] and "upgrade" in in_mmq[3]
    assert "FORCE_CUBLAS" not in " ".join(elsewhere)
