"""The parts of a rank's memory, and the capacity of its cache, against the server's own figures."""

import pytest

from inferwatch.core.diagnosis.memory_parts import parts_of
from tests.support import gguf_logs as gguf
from tests.support.event_script import Scene
from tests.support.gguf_logs import verdict
from tests.support.vllm_logs import ENGINE, ready, said, starting, worker

GIB, MIB = 1 << 30, 1 << 20
LOADED = "Model loading took 10.00 GiB memory and 20.0 seconds"
USAGE = (
    "Free memory on device (78/80 GiB) on startup. Actual usage is 11.00 GiB for consumed memory (weights + non-torch),"
    " 3.00 GiB for peak activation, and 1.25 GiB for CUDAGraph memory. Current kv cache memory in use is 50.00 GiB."
)


def sizes(memory, unit=GIB):
    return {part: round(size / unit, 2) for part, size in parts_of(memory).items()}


def rank_says(rank, *messages):
    return [line for message in messages for line in said(worker(rank), message)]


def sglang(*messages):
    first = "[2026-05-04 10:00:00] server_args=ServerArgs(model_path='/models/chat', tp_size=1)"
    return verdict(first, [f"[2026-05-04 10:00:10] {message}" for message in messages])


def test_graphs_that_vllm_counts_among_activations_are_counted_once():
    view = verdict(starting(1), rank_says(0, LOADED, "Estimated CUDA graph memory: 1.00 GiB total", USAGE), ready())
    assert sizes(view.ranks[0].memory) == {"weights": 10, "kv_cache": 50, "activations": 2, "graphs": 1.25, "other": 1}
    assert set(view.ranks[0].memory.origins.values()) == {"logged"}


def test_an_estimate_of_graphs_that_vllm_did_not_apply_is_not_taken_off():
    lines = rank_says(
        0, LOADED, "Estimated CUDA graph memory: 1.00 GiB total", "CUDA graph memory profiling is disabled", USAGE
    )
    assert sizes(verdict(starting(1), lines).ranks[0].memory)["activations"] == 3


def test_the_old_engine_s_profile_gives_every_part():
    profile = (
        "model weights take 14.00GiB; non_torch_memory takes 0.50GiB; PyTorch activation peak memory takes 1.25GiB;"
        " the rest of the memory reserved for KV Cache is 5.00GiB."
    )
    blocks = "# cuda blocks: 2560, # CPU blocks: 2048", "Maximum concurrency for 8192 tokens per request: 5.00x"
    view = verdict(starting(1), rank_says(0, profile, *blocks), ready())
    assert sizes(view.ranks[0].memory) == {"weights": 14, "kv_cache": 5, "activations": 1.25, "other": 0.5}
    assert (view.capacity.kv_cache_tokens, view.capacity.max_concurrency) == (2560 * 16, 5)


def test_a_rank_that_logs_nothing_gets_its_peer_s_sizes_as_estimates():
    first, second = verdict(starting(2), rank_says(0, LOADED), ready()).ranks
    assert (first.memory.origins, second.memory.origins) == ({"weights": "logged"}, {"weights": "estimated"})
    assert second.memory.weights_bytes == 10 * GIB


def test_another_pipeline_stage_gets_no_estimate():
    log = starting(1, pipeline_parallel_size=2)[:3], said("(Worker_PP0 pid=100) ", LOADED), ready()
    assert [sizes(rank.memory) for rank in verdict(*log).ranks] == [{"weights": 10}, {}]


def test_the_smallest_cache_of_any_rank_is_the_capacity():
    lines = [said(ENGINE, f"GPU KV cache size: {tokens} tokens")[0] for tokens in ("81,920", "90,000")]
    capacity = verdict(starting(2, max_model_len=8192), lines, ready()).capacity
    assert (capacity.kv_cache_tokens, capacity.max_concurrency) == (81920, 10)


@pytest.mark.parametrize(("held_gib", "rest"), [(12.5, {"other": 2.5}), (9, {})])
def test_what_the_driver_counts_beyond_the_log_is_unexplained(held_gib, rest):
    scene = Scene().serve()
    scene.hold(0, held_gib)
    memory = scene.wait(2).view.ranks[0].memory
    assert sizes(memory) == {"weights": 10, **rest}
    assert memory.origins.get("other") == ("measured" if rest else None)


def test_sglang_s_draft_model_and_its_cache_add_to_the_main_one_s():
    view = sglang(
        "Load weight end. type=Qwen3ForCausalLM, dtype=torch.bfloat16, avail mem=60.00 GB, mem usage=15.00 GB.",
        "KV Cache is allocated. #tokens: 300000, K size: 20.00 GB, V size: 20.00 GB",
        "Capture cuda graph end. Time elapsed: 9.00 s. mem usage=0.50 GB. avail mem=19.00 GB.",
        "Load weight end. type=Eagle3, dtype=torch.bfloat16, avail mem=18.00 GB, mem usage=1.00 GB.",
        "KV Cache is allocated. #tokens: 300000, K size: 0.50 GB, V size: 0.50 GB",
        "max_total_num_tokens=300000, chunked_prefill_size=8192, max_running_requests=48, context_len=40000, x=1",
    )
    assert sizes(view.ranks[0].memory) == {"weights": 16, "kv_cache": 41, "graphs": 0.5}
    assert (view.capacity.max_concurrency, view.capacity.batch_limit) == (7.5, 48)


def test_old_sglang_s_weights_are_what_is_no_longer_free():
    view = sglang("Load weight begin. avail mem=78.00 GB", "Load weight end. type=LlamaForCausalLM, avail mem=63.00 GB")
    assert sizes(view.ranks[0].memory) == {"weights": 15}


def test_llama_server_s_trial_loads_are_not_added_to_the_real_one():
    trial = gguf.loads(weights={"CUDA0": 0}, cache={"CUDA0": 0})
    view = verdict(gguf.llama_begins(), trial, gguf.loads(), gguf.LISTENING)
    assert sizes(view.ranks[0].memory, MIB) == {"weights": 4000, "kv_cache": 512, "activations": 300}
    assert sizes(view.host_memory, MIB) == {"weights": 280}
    assert (view.capacity.kv_cache_tokens, view.capacity.context_tokens, view.capacity.batch_limit) == (8192, 4096, 2)


def test_ollama_s_plan_gives_way_to_what_was_loaded():
    plan = gguf.ollama_says("model weights", 'device=CUDA0 size="4.1 GiB"')
    on_cpu = gguf.loads(layers=None, weights={"CPU_Mapped": 4280}, cache={"CPU": 512})
    view = verdict(gguf.ollama_begins(), gguf.runner_starts(), plan, on_cpu, gguf.runner_is_ready())
    assert ([sizes(rank.memory) for rank in view.ranks], sizes(view.host_memory, MIB)["weights"]) == ([{}], 4280)


def test_a_daemon_s_figures_are_those_of_its_last_model():
    first = gguf.runner_starts(), gguf.loads(), gguf.runner_is_ready()
    second = gguf.runner_starts("b"), gguf.loads("/b", "Coder", weights={"CUDA0": 900}), gguf.runner_is_ready()
    view = verdict(gguf.ollama_begins(), *first, *second)
    assert (view.model, view.ranks[0].memory.weights_bytes) == ("Coder", 900 * MIB)


def test_a_model_that_failed_to_load_does_not_replace_the_one_that_answers():
    good = gguf.runner_starts(), gguf.loads(), gguf.runner_is_ready()
    failure = "llama_model_load: error loading model: missing tensor 'x'", gguf.ollama_says("Load failed")
    bad = gguf.runner_starts("b"), gguf.loads("/b", "Broken", weights={"CUDA0": 900})[:4], *failure
    view = verdict(gguf.ollama_begins(), *good, *bad, gguf.ANSWERED)
    assert (view.state, view.model, view.ranks[0].memory.weights_bytes) == ("ready", "Chat 8B", 4000 * MIB)


def test_the_name_that_ollama_pulled_a_model_by_outranks_the_file_s():
    named = gguf.ollama_says("template selection", "model=registry.ollama.ai/library/chat:8b selected=go_template")
    blob = f"srv    load_model: loading model '/blobs/sha256-{'a' * 64}'"
    view = verdict(gguf.ollama_begins(), gguf.runner_starts(), named, blob, gguf.loads(), gguf.runner_is_ready())
    assert view.model == "chat:8b"


def test_a_log_that_numbers_no_rank_still_has_its_memory():
    said_by_python = "[05/04/2026-10:00:07] [TRT-LLM] [I] "
    log = [
        said_by_python + "Using LLM with PyTorch backend",
        said_by_python + "Use 14.00 GB for model weights.",
        "[TensorRT-LLM][INFO] [MemUsageChange] Allocated 0.25 GiB for max tokens in paged KV cache (2048).",
        said_by_python + "Memory used outside torch (e.g., NCCL and CUDA graphs) in memory usage profiling: 2.00 GiB",
        "[TensorRT-LLM][INFO] [MemUsageChange] Allocated 50.00 GiB for max tokens in paged KV cache (409600).",
    ]
    assert [sizes(rank.memory) for rank in verdict(log).ranks] == [{"weights": 14, "kv_cache": 50, "other": 2}]
    dump = "model='org/chat' tokenizer=None tensor_parallel_size=2 cache=Cache(a=1, b=2) pipeline_parallel_size=2"
    assert verdict(log, dump).workers == 4


@pytest.mark.parametrize(
    ("line", "backend"),
    [
        ("Using XFormers backend.", "XFormers"),
        ("Using FlashAttention-2 backend.", "FlashAttention-2"),
        ("Using Flash Attention backend on V1 engine.", "Flash Attention"),
        ("Using Transformers backend.", None),
        ("Using ROCM_ATTN backend out of potential backends: ['ROCM_ATTN', 'TRITON_ATTN'].", "ROCM_ATTN"),
        ("Using TRITON_ATTN backend (selected via --attention-backend).", "TRITON_ATTN"),
        (
            "Found incompatible backend(s) [ROCM_ATTN] with x. Overriding with TRITON_ATTN out of potential",
            "TRITON_ATTN",
        ),
        ("  attention |  48 | FLASHINFER [kv_cache=fp8] | model.layers.[0-47].self_attn.attn", "FLASHINFER"),
        ("  attention |  61 | FLASHMLA   | model.layers.[0-60].self_attn.mla_attn.mla_attn", "FLASHMLA"),
        ("  attention |  27 | TORCH_SDPA | visual.blocks.[0-26].attn.attn", None),
        ("  attention |  36 | GDN_ATTN   | language_model.model.layers.[0-2].linear_attn", None),
    ],
)
def test_each_release_names_its_attention_backend_in_its_own_words(line, backend):
    assert verdict(starting(1), rank_says(0, line)).facts.get("attention_backend") == backend
