"""Each answer where it must be given, and where it must not."""

from itertools import count, cycle

import pytest

from inferwatch.core.events import GpuHealth, MetricsRead, ProcessesRead, ServedModel
from inferwatch.outputs.changes import Changes
from tests.support.event_script import ENGINE, FIRST_WORKER, GIB, ROOT, Card
from tests.support.serving_scene import ServingScene

CACHE = "GPU KV cache size: 10,000 tokens"


def batch_of(size, *flags, **options):
    return ServingScene("--max-num-seqs", str(size), *flags, **options)


def test_idle():
    assert ServingScene().wait(10).limit == "idle"


def test_not_idle_while_short_requests_pass_between_readings():
    assert ServingScene().load(running=0, cache=0, decode=0.05).limit is None


def test_not_idle_while_all_requests_are_refused():
    scene = ServingScene()
    assert scene.wait(10, lambda: scene.count(**{"responses:4xx": 9})).limit is None


def test_nothing_is_said_from_one_reading_or_from_stale_ones():
    assert ServingScene().limit is None
    scene = batch_of(2).load(running=2, waiting=12)
    scene.metrics = None
    assert (scene.limit, scene.wait(20).limit) == ("batch-limit", None)


def test_headroom_names_the_nearer_limit():
    assert "the batch limit allows about 16." in batch_of(16).load(running=2).view.bottleneck.title
    found = batch_of(256).load(running=10, cache=0.3).view.bottleneck
    assert (found.rule, "the KV cache allows about 30." in found.title) == ("headroom", True)


@pytest.mark.parametrize("figures", [{"running": 15}, {"running": 2, "cache": 0.8}, {"running": 2, "waiting": 3}])
def test_no_headroom(figures):
    assert batch_of(16).load(**figures).limit != "headroom"


def test_the_batch_limit_comes_with_the_corrected_command():
    found = batch_of(2).load(running=2, waiting=12, queue=12).view.bottleneck
    assert (
        found.title
        == "Requests queue for 12s of their 14s. --max-num-seqs 2 is the limit, and the KV cache is 99% free."
    )
    assert (found.rule, found.fixes[0].command[-2:]) == ("batch-limit", ("--max-num-seqs", "16"))


def test_a_slow_spell_is_told_once_and_stays_in_the_timeline():
    scene, changes, told = batch_of(2), Changes(), []
    scene.load(2, 12, seconds=90, each_second=lambda: told.extend(changes.since_last(scene.monitor.snapshot())))
    (slow,) = (change.message for change in told if change.kind == "slow")
    assert slow.endswith("| Try: Run more at once: --max-num-seqs 16.")
    (spell,) = (one for one in scene.load(1, seconds=60).view.timeline if one.kind == "slow")
    assert spell.rule == "batch-limit" and 80 < spell.ended - spell.began < 90


@pytest.mark.parametrize(
    ("prefill", "texts"), [(20, ["The first token took up to 20s on average, against 175ms at best."]), (1, [])]
)
def test_first_tokens_that_were_late_leave_a_trace_whatever_the_reason(prefill, texts):
    scene = (
        ServingScene().load(2, prefill=0.175).load(2, prefill=prefill, seconds=70).load(2, prefill=0.175, seconds=120)
    )
    assert [one.text for one in scene.view.timeline if one.kind == "slow"] == texts
    assert scene.view.trends["first_token"].peaks(scene.now - 600, scene.now, 1) == [prefill]


@pytest.mark.parametrize(
    ("sizes", "is_limit"), [([4, 3], True), ([3], False), ([4, 3, 3, 3, 3], False), ([4, 1], False)]
)
def test_a_small_batch_is_at_its_limit_though_a_request_has_often_just_ended(sizes, is_limit):
    scene, running = batch_of(4), cycle(sizes)
    scene.load(sizes[0], 12, each_second=lambda: scene.metrics.update(running=next(running)))
    assert (scene.limit == "batch-limit") == is_limit


def test_the_advised_batch_fits_the_cache():
    assert batch_of(8).load(running=8, waiting=100, cache=0.45).view.bottleneck.fixes[0].set == {"--max-num-seqs": "16"}


def test_a_limit_that_the_launch_does_not_state_shows_in_a_level_batch():
    found = ServingScene(log=False, tree=False).load(running=2, waiting=12).view.bottleneck
    assert (found.rule, "seems to be" in found.title) == ("batch-limit", True)


@pytest.mark.parametrize("figures", [{"running": 8, "waiting": 12}, {"running": 16}], ids=["below it", "no queue"])
def test_not_the_batch_limit(figures):
    assert batch_of(16).load(**figures).limit != "batch-limit"


def test_not_the_batch_limit_when_the_batch_varies_or_a_burst_drains():
    scene, sizes = ServingScene(), cycle([5, 9, 7])
    assert scene.load(5, 12, each_second=lambda: scene.metrics.update(running=next(sizes))).limit is None
    assert batch_of(2).load(2).load(2, waiting=12, seconds=4).limit != "batch-limit"


def test_the_cache_throws_requests_out():
    scene = batch_of(64, "--kv-cache-memory-bytes", "1000")
    found = scene.load(4, 4, cache=0.85, each_second=lambda: scene.count(preemptions=1)).view.bottleneck
    assert (found.rule, found.fixes[0].set) == ("kv-cache", {"--kv-cache-memory-bytes": "3000"})
    assert not any("--gpu-memory-utilization" in advice for advice in found.advice)
    assert scene.load(2, cache=0.1, seconds=22).limit == "headroom"


def test_the_advised_cache_fits_the_card():
    scene = batch_of(64, "--kv-cache-memory-bytes", str(20 * GIB))
    scene.hold(0, 27)
    assert scene.load(4, 40, cache=0.99).view.bottleneck.fixes[0].set == {
        "--kv-cache-memory-bytes": str(int(24.5 * GIB))
    }


def test_the_cache_has_no_room_for_the_next_prompt():
    assert batch_of(64, lines=[CACHE]).load(2, 9, cache=0.8, prompt=4000).limit == "kv-cache"


def test_a_cache_that_a_variable_sizes_gets_advice_on_that():
    scene = ServingScene(environment={"VLLM_CPU_KVCACHE_SPACE": "1"}).load(8, 8, cache=0.99)
    assert scene.view.bottleneck.fixes[0].environment == {"VLLM_CPU_KVCACHE_SPACE": "3"}


@pytest.mark.parametrize("figures", [{"cache": 0.97}, {"cache": 0.5, "waiting": 9}], ids=["no queue", "half empty"])
def test_not_the_cache(figures):
    assert batch_of(64, lines=[CACHE]).load(running=20, **figures).limit != "kv-cache"


@pytest.mark.parametrize("running", [0, 3], ids=["the gauge misses them", "it shows them"])
def test_long_prompts(running):
    found = ServingScene().load(running, prefill=1.6, decode=0.1, prompt=8000, output=4).view.bottleneck
    assert (found.rule, found.title[:42]) == ("prefill", "Prompts of about 8,000 tokens take 1.6s to")
    assert not any("prefix-caching" in advice for advice in found.advice)  # it is on already


def test_the_prefix_cache_is_advised_only_when_it_is_off():
    scene = ServingScene("--no-enable-prefix-caching").load(3, prefill=4, prompt=8000)
    assert "--enable-prefix-caching" in scene.view.bottleneck.advice[0]


@pytest.mark.parametrize("request_", [{"prefill": 1, "decode": 9}, {"prefill": 0.04, "decode": 0.02}])
def test_not_long_prompts(request_):
    assert ServingScene().load(3, prompt=8000, **request_).limit != "prefill"


def test_decode_is_slower_than_this_launch_has_been():
    found = batch_of(64).load(2, decode=2).load(40, decode=9, seconds=60).view.bottleneck
    assert (found.rule, found.title) == ("decode", "Each token takes 90ms, against 20ms at best in this launch.")


def on_known_cards(architecture):
    cards = [Card(name="NVIDIA GeForce RTX 4090") for _ in range(2)]
    return batch_of(64, cards=cards, lines=[f"Resolved architecture: {architecture}"])


def test_decode_is_near_what_the_bandwidth_allows():
    found = on_known_cards("LlamaForCausalLM").load(2, decode=1.4).view.bottleneck
    assert (found.rule, "76% of the cards' memory bandwidth (an estimate)" in found.title) == ("decode", True)


def test_decode_is_what_is_left_at_a_full_batch_with_no_queue():
    assert batch_of(16).load(15).limit == "decode"


@pytest.mark.parametrize(("architecture", "decode"), [("LlamaForCausalLM", 4), ("MixtralForCausalLM", 1.4)])
def test_not_decode_far_from_the_ceiling_or_where_it_is_unknown(architecture, decode):
    assert on_known_cards(architecture).load(2, decode=decode).limit == "headroom"


def test_a_starved_cpu_names_the_process():
    scene = ServingScene()
    scene.core_waits = {ENGINE: 0.6}
    found = scene.load(2, seconds=60).view.bottleneck
    assert (found.rule, found.title[:54]) == ("host-cpu", "The CPU is starved: the engine waits for a core 60% of")


@pytest.mark.parametrize(("busy", "is_named"), [(0.3, True), (0.95, False)])
def test_an_api_server_at_a_whole_core_counts_only_beside_idle_cards(busy, is_named):
    scene = ServingScene()
    scene.processes[ROOT].cores, scene.card_extras = 1.0, dict.fromkeys((0, 1), {"busy_ratio": busy})  # noqa: RUF024
    assert (scene.load(20).limit == "host-cpu") == is_named


def test_not_the_cpu_when_ranks_spin_or_the_server_is_idle():
    scene = ServingScene()
    scene.worker(0).cores, scene.core_waits = 1.0, {FIRST_WORKER: 0.1}
    assert scene.load(2).limit == "headroom"
    scene = ServingScene()
    scene.core_waits = {ENGINE: 0.9}
    assert scene.wait(10).limit == "idle"


@pytest.mark.parametrize(("gpu_bytes", "limit"), [(600, "offloaded"), (1000, "headroom"), (0, "headroom")])
def test_a_loaded_model_that_is_partly_on_the_cpu(gpu_bytes, limit):
    scene = ServingScene()
    scene.extras[MetricsRead] = {"models": (ServedModel(name="m", size_bytes=1000, gpu_bytes=gpu_bytes),)}
    assert scene.load(1).limit == limit


def test_weights_in_the_hosts_memory_limit_only_a_server_that_works():
    scene = ServingScene("--cpu-offload-gb", "10")
    assert (scene.wait(10).limit, scene.load(2).limit) == ("idle", "offloaded")


@pytest.mark.parametrize(("hot", "limit"), [((1,), "straggler"), ((0, 1), "headroom"), ((), "headroom")])
def test_one_hot_card_holds_up_its_peers(hot, limit):
    scene, health = ServingScene(), GpuHealth(throttles=("heat",), clock_mhz=900, max_clock_mhz=1900)
    scene.card_extras = {index: {"busy_ratio": 1.0, "health": health} for index in hot}
    assert scene.load(2).limit == limit


def with_engines(*engines):
    """Each is its running requests, its queue and its tokens a second."""
    scene, seconds = ServingScene(), count(1)

    def report():
        second = next(seconds)
        each = [
            {"running": running, "waiting": waiting, "generated_tokens": second * rate}
            for running, waiting, rate in engines
        ]
        scene.extras[MetricsRead] = {"engines": {str(number): one for number, one in enumerate(each)}}

    return scene.load(sum(one[0] for one in engines), sum(one[1] for one in engines), each_second=report)


@pytest.mark.parametrize("slow", [(8, 30, 400), (9, 0, 150)], ids=["its queue", "its pace"])
def test_one_slow_engine(slow):
    found = with_engines((8, 0, 400), slow, (8, 0, 420)).view.bottleneck
    assert (found.rule, found.title[:9]) == ("straggler", "Engine 1 ")


@pytest.mark.parametrize(
    "engines", [[(8, 30, 400), (8, 24, 390)], [(8, 0, 400), (2, 0, 100)]], ids=["all queue", "less work"]
)
def test_no_slow_engine(engines):
    assert with_engines(*engines).limit != "straggler"


def test_stalled_with_requests_in_the_engine():
    assert ServingScene().load(2).wait(21).limit == "stalled"


@pytest.mark.parametrize(
    ("event", "fields"), [(ProcessesRead, {"silent_clients": {"8000": 24}}), (MetricsRead, {"unanswered_clients": 24})]
)
def test_clients_that_wait_while_the_engine_reports_none_are_a_stall(event, fields):
    scene = ServingScene()
    scene.extras[event] = fields
    assert (scene.wait(12).limit, scene.view.bottleneck.title[:16]) == ("stalled", "24 requests wait")


def test_not_stalled_while_tokens_come_or_connections_are_only_kept_open():
    busy, keeps = ServingScene(), ServingScene(environment={"VLLM_HTTP_TIMEOUT_KEEP_ALIVE": "600"})
    for scene in (busy, keeps):
        scene.extras[ProcessesRead] = {"silent_clients": {"8000": 2}}
    assert (busy.load(2).limit, keeps.wait(30).limit) == ("headroom", "idle")


def test_a_model_for_embeddings_is_not_told_to_cache_prefixes():
    found = (
        ServingScene("--no-enable-prefix-caching").load(3, prefill=4, decode=0, prompt=200, output=0).view.bottleneck
    )
    assert (found.rule, found.advice) == ("prefill", ("Send shorter texts, or share them among more replicas.",))


def test_nor_is_whisper():
    scene = ServingScene("--no-enable-prefix-caching", lines=["Supported tasks: ['transcription']"])
    found = scene.load(3, prefill=4, prompt=8000).view.bottleneck
    assert (found.rule, found.fixes) == ("prefill", ())


def test_no_room_is_promised_where_requests_are_too_short_for_the_gauge():
    assert batch_of(16).load(2, prefill=0.05, decode=0, output=0).limit is None
