import pytest

from tests.support.vllm_logs import OUT_OF_MEMORY, RUNNER, fails, ready, said, starting, verdict, worker


def advice(*parts):
    return " ".join(verdict(*parts).cause.advice)


@pytest.mark.parametrize(
    ("before", "frames", "cure", "not_this"),
    [
        ([], [RUNNER + "load_model"], "more than this 15.50 GiB card has", "--gpu-memory-utilization"),
        ([], [RUNNER + "profile_run"], "--max-num-batched-tokens 1024", "--cpu-offload-gb"),
        ([], [RUNNER + "profile_run", "vllm/model_executor/models/qwen3_vl.py in forward"], "--limit-mm-per-prompt", "--cpu-offload-gb"),
        ([], [RUNNER + "capture_model"], "--enforce-eager", "--cpu-offload-gb"),
        (ready(), [RUNNER + "execute_model"], "--gpu-memory-utilization 0.75", "--enforce-eager"),
    ],
)  # fmt: skip
def test_each_phase_has_its_own_cure_for_out_of_memory(before, frames, cure, not_this):
    said = advice(starting(gpu_memory_utilization=0.8), before, fails(0, OUT_OF_MEMORY, *frames))
    assert cure in said
    assert not_this not in said


def test_a_card_that_others_fill_is_not_called_too_small():
    said = advice(starting(), fails(0, OUT_OF_MEMORY.replace("has 15.30", "has 4.40"), RUNNER + "load_model"))
    assert said.startswith("Another process holds about 11.0 GiB")
    assert "need more than" not in said


def test_speculative_decoding_is_suspected_only_when_it_is_on():
    fault = fails(0, "RuntimeError: CUDA error: device-side assert triggered")
    assert "--speculative-config" in advice(starting(speculative_config={"method": "mtp"}), fault)
    assert "--speculative-config" not in advice(starting(speculative_config=None), fault)


def test_what_is_already_set_is_not_suggested():
    error = "ValueError: 9 GiB KV cache is needed, which is larger than the available. The estimated maximum model length is 2048."
    plain = advice(starting(), fails(0, error))
    assert "--max-model-len 1792" in plain and "--kv-cache-dtype fp8" in plain and "utilization 0.95" in plain
    tuned = advice(starting(kv_cache_dtype="fp8", gpu_memory_utilization=0.97), fails(0, error))
    assert "--kv-cache-dtype" not in tuned and "--gpu-memory-utilization" not in tuned


def test_the_share_that_is_free_is_worked_out():
    error = "ValueError: Free memory on device (12.0/24.0 GiB) on startup is less than desired GPU memory utilization"
    assert "--gpu-memory-utilization 0.45" in advice(starting(), fails(0, error))


def test_phases_are_timed_from_the_logs_own_stamps():
    loaded = said(worker(0), "Available KV cache memory: 3.0 GiB", stamp="03-09 10:15:30")
    server = verdict(starting(1), loaded, fails(0, "KeyError: 1"))
    spans = [(span.phase, span.seconds) for span in server.phases]
    assert spans == [("configuring", 10), ("starting-workers", 20), ("loading-weights", 60), ("allocating-cache", 12)]
    assert server.elapsed_seconds == 102


def test_the_page_cache_is_blamed_only_where_the_card_may_be_gb10():
    error = "ValueError: Free memory on device (12.0/{} GiB) on startup is less than desired GPU memory utilization"
    assert "drop_caches" in advice(starting(), fails(0, error.format(121.7)))
    assert "drop_caches" not in advice(starting(), fails(0, error.format(79.2)))


def test_the_busy_port_is_the_one_in_the_message():
    error = "zmq.error.ZMQError: Address already in use (addr='tcp://127.0.0.1:30234')"
    assert "port 30234" in advice(starting(port=8000), fails(0, error))
    assert "port 8000" in advice(starting(port=8000), fails(0, "OSError: [Errno 98] Address already in use"))
