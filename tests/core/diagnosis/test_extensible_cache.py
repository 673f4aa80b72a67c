"""From 0.34 on, vLLM's KV cache takes what is free on the card, unless --gpu-memory-utilization caps it."""

from inferwatch.core.diagnosis.advice_figures import share_facts
from inferwatch.core.dialects import dialect_named
from tests.support.cures import advice, assert_cure
from tests.support.server_logs import vllm
from tests.support.vllm_logs import ready, said, starting, verdict, worker

NO_ROOM = "ValueError: No available memory for the cache blocks. "


def failed(error, **flags):
    return vllm(error, version="0.36.0", **flags)


def test_a_share_is_not_advised_where_it_would_only_cap_the_cache():
    log = failed(f"{NO_ROOM}The extensible KV cache already takes all device memory left after the model")
    assert_cure(log, "--max-num-seqs 64", "--gpu-memory-utilization")
    assert "--gpu-memory-utilization 0.95" in advice(failed(NO_ROOM))


def test_a_cap_that_leaves_no_room_is_taken_off():
    error = f"{NO_ROOM}Increase it (with the extensible KV cache it defaults to 1.0)"
    assert verdict([failed(error, gpu_memory_utilization=0.5)]).cause.fixes[0].unset == ("--gpu-memory-utilization",)


def test_the_size_after_the_warm_up_counts_and_leaves_no_higher_share():
    sizes = ["Available KV cache memory: 50.00 GiB", "Extended KV cache to 24576 blocks (48.00 GiB)."]
    found = verdict(starting(ranks=1), *(said(worker(0), line) for line in sizes), ready())
    assert found.ranks[0].memory.kv_cache_bytes == 48 << 30
    vllm = dialect_named("vllm")
    assert "higher_utilization" not in share_facts({}, found.facts, vllm)
    assert share_facts({"gpu_memory_utilization": "0.5"}, found.facts, vllm)["higher_utilization"] == "0.90"
