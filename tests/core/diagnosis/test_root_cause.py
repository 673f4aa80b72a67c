import pytest

from inferwatch.api import diagnose
from tests.support.vllm_logs import (
    API,
    ENGINE,
    OUT_OF_MEMORY,
    PEER_CLOSED,
    died,
    fails,
    gave_up,
    interleaved,
    logged,
    raw,
    ready,
    said,
    served,
    starting,
    text_of,
    traceback,
    verdict,
    worker,
)


def blame(server):
    return [rank.blame for rank in server.ranks]


def test_the_origin_is_not_the_rank_that_printed_first_nor_the_one_that_the_engine_blames():
    log = (
        starting(),
        interleaved(fails(1, PEER_CLOSED), fails(3, PEER_CLOSED)),
        fails(2, OUT_OF_MEMORY),
        died(3),
        gave_up(),
    )
    server = verdict(*log)
    assert (server.cause.rank, server.cause.category) == (2, "gpu-memory")
    assert text_of(*log).split("\n")[server.cause.line - 1].endswith(OUT_OF_MEMORY)
    assert blame(server) == [None, "knock-on", "origin", "knock-on"]
    assert server.cause.summary.endswith("ranks 1, 3 failed after it.")


def test_the_evidence_is_the_origins_traceback_alone():
    server = verdict(starting(), interleaved(fails(0, PEER_CLOSED), fails(1, OUT_OF_MEMORY), fails(2, PEER_CLOSED)))
    assert [line.text for line in server.cause.evidence] == ["WorkerProc hit an exception.", *traceback(OUT_OF_MEMORY)]


def test_one_process_writing_through_its_logger_and_straight_to_the_stream():
    both = interleaved(raw(worker(1), traceback("KeyError: 'a'")), fails(1, "KeyError: 'a'"))
    cause = verdict(starting(), both, gave_up()).cause
    assert (cause.rank, cause.text) == (1, "KeyError: 'a'")
    assert sum(line.text.startswith("  File") for line in cause.evidence) == 1


def test_ranks_that_all_fail_alike_are_said_to():
    server = verdict(starting(), interleaved(*(fails(rank, OUT_OF_MEMORY) for rank in range(4))), gave_up())
    assert "all 4 ranks failed alike" in server.cause.summary
    assert blame(server) == ["origin", "alike", "alike", "alike"]


@pytest.mark.parametrize(
    ("error", "frame", "category"),
    [
        ("ZeroDivisionError: division by zero", "vllm/model_executor/layers/linear.py in forward", "crash"),
        ("AssertionError", "vllm/model_executor/parameter.py in load_weights", "model"),
        ("OddError: the fourth moon is out", "torch/_inductor/graph.py in run", "compile"),
        ("ValueError: no such mode", "vllm/config/cache.py in verify", "config"),
        ("ImportError: it would not", "vllm/x.py in f", "dependency"),
        ("RuntimeError: odd", "torch/distributed/distributed_c10d.py in all_gather", "collective"),
        ("plugin.Refusal: not today", "plugin.py in f", "model"),  # it came amid the loading
    ],
)
def test_an_exception_that_no_rule_knows_is_quoted_with_its_rank_and_a_category(error, frame, category):
    cause = verdict(starting(), fails(0, PEER_CLOSED), fails(3, error, frame), gave_up()).cause
    assert (cause.text, cause.rank, cause.category, cause.phase) == (error, 3, category, "loading-weights")


def test_the_first_exception_of_a_chain_counts_not_the_one_in_the_clean_up():
    chain = ["", "During handling of the above exception, another exception occurred:", ""]
    lines = [*traceback(OUT_OF_MEMORY), *chain, *traceback("AttributeError: 'NoneType' object has no attribute 'x'")]
    assert verdict(starting(), logged(worker(1), lines), gave_up()).cause.text == OUT_OF_MEMORY


def test_the_exception_of_a_subprocess_is_found_inside_its_parents():
    inner = traceback("RuntimeError: operator torchvision::nms does not exist")
    outer = traceback("RuntimeError: Error raised in subprocess:")
    log = logged(API, ["Error in inspecting model architecture 'X'", *outer, *inner])
    last = raw(API, traceback("ValueError: Model architectures ['X'] failed to be inspected.", "vllm in <module>"))
    assert verdict(starting(), log, last).cause.category == "dependency"


def test_an_exception_group_is_opened():
    group = [
        "  + Exception Group Traceback (most recent call last):",
        '  |   File "/venv/vllm/run.py", line 1, in <module>',
        "  | ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception)",
        "  +-+---------------- 1 ----------------",
        *(f"    | {line}" for line in traceback("OSError: [Errno 98] Address already in use")),
        "    +------------------------------------",
    ]
    assert verdict(starting(), group).cause.rule == "port-in-use"


def test_a_worker_that_dies_silently_is_the_origin_of_its_peers_errors():
    server = verdict(starting(), ready(), fails(0, PEER_CLOSED), died(2), gave_up())
    assert (server.cause.rank, server.cause.category) == (2, "crash")
    assert "not in the log" in server.cause.advice[0]


@pytest.mark.parametrize(
    ("code", "rule"), [(-9, "killed"), (-11, "segfault"), (-7, "bus-error"), (-4, "illegal-instruction")]
)
def test_the_signal_says_how_a_worker_died(code, rule):
    assert verdict(starting(), died(1, code), gave_up()).cause.rule == rule


def test_an_abort_without_a_prefix_belongs_to_the_rank_that_is_reported_dead():
    abort = ["terminate called after throwing an instance of 'std::logic_error'", "  what():  the queue is upside down"]
    cause = verdict(starting(), ready(), abort, ["Fatal Python error: Aborted"], died(1)).cause
    assert cause.rank == 1
    assert "the queue is upside down" in cause.text


def test_or_to_the_only_rank_that_never_speaks_again():
    farewells = [said(worker(rank), "Parent process exited, terminating worker")[0] for rank in (0, 1, 3)]
    assert verdict(starting(), ["!!!!!!! Segfault encountered !!!!!!!"], farewells, gave_up()).cause.rank == 2


def test_a_rust_panic_is_quoted_with_its_message():
    panic = ["thread 'main' panicked at src/main.rs:1:1:", "the tokenizer is odd", "note: run with `RUST_BACKTRACE=1`"]
    assert "the tokenizer is odd" in verdict(starting(), panic).cause.text


def test_a_threads_panic_explains_only_an_end_that_follows_at_once():
    panic = ["thread 'pool-3' panicked at src/a.rs:1:1:", "the index is odd"]
    assert "the index is odd" in verdict(starting(), panic, gave_up()).cause.text
    assert verdict(starting(), panic, said(API, "Still waiting."), gave_up()).cause.rule == "cause-missing"


def test_the_rank_that_did_not_time_out_is_the_suspect():
    timeouts = [
        f"[rank{rank}]:[E309 10:30:01.3 PG.cpp:6] Watchdog caught collective operation timeout: W" for rank in (3, 0, 1)
    ]
    server = verdict(starting(), ready(), timeouts, ["terminate called without an active exception"], died(3))
    assert (server.cause.category, server.cause.rank) == ("hang", 2)
    assert blame(server) == ["knock-on", "knock-on", "suspect", "knock-on"]


def test_when_the_cause_is_not_in_the_log_it_says_so_and_quotes_no_old_warning():
    warning = said(worker(0), "No module named 'fast_kernels'; using the slow ones", "WARNING")
    cause = verdict(starting(), warning, said(worker(0), "Loading weights took 3 seconds"), gave_up()).cause
    assert (cause.rule, cause.category, cause.rank) == ("cause-missing", "crash", None)
    assert "Engine core initialization failed" in cause.text


def test_an_error_behind_a_progress_bar_is_read():
    bar = "\rLoading safetensors checkpoint shards:  50% Completed | 13/26 [00:10<00:10,  1.2it/s]"
    server = verdict(starting(), [bar + fails(1, OUT_OF_MEMORY)[-1]])
    assert (server.cause.rank, server.ranks[0].shards, server.ranks[0].progress) == (1, (13, 26), 0.5)


@pytest.mark.parametrize(
    ("prefix", "flags", "rank"),
    [
        ("(Worker_PP1_TP1 pid=7) ", {"pipeline_parallel_size": 2}, 3),
        ("(Worker_DP1_TP0_EP2 pid=7) ", {"data_parallel_size": 2}, 2),
        ("(EngineCore_DP1 pid=6) (Worker_TP1 pid=7) ", {"data_parallel_size": 2}, 3),
        ("(VllmWorker rank=1 pid=7) ", {}, 1),
        ("(VllmWorker TP1 pid=7) ", {}, 1),
        ("(VllmWorker-1 pid=7) ", {}, 1),
        ("(EngineCore_DP0 pid=6) (RayWorkerWrapper pid=7, ip=192.0.2.1) [rank1]: ", {}, 1),
        ("[rank1]: ", {}, 1),
    ],
)
def test_ranks_are_global(prefix, flags, rank):
    assert verdict(starting(2, **flags), raw(prefix, traceback(OUT_OF_MEMORY))).cause.rank == rank


def test_a_worker_is_known_by_its_pid_before_it_has_a_title():
    hello = said("(Worker pid=55) ", "world_size=2 rank=1 local_rank=1 backend=nccl")
    assert verdict(starting(2)[:3], hello, logged("(Worker pid=55) ", traceback(OUT_OF_MEMORY))).cause.rank == 1


def test_the_origin_is_found_across_files(tmp_path):
    (tmp_path / "head.log").write_text(text_of(starting(), fails(0, PEER_CLOSED), gave_up()))
    (tmp_path / "second.log").write_text(text_of(starting()[:2], fails(3, OUT_OF_MEMORY)))
    for names in (["head.log", "second.log"], ["second.log", "head.log"]):
        cause = diagnose(*(tmp_path / name for name in names)).cause
        assert (cause.rank, cause.source, cause.line) == (3, str(tmp_path / "second.log"), 8)


def test_answers_that_trail_a_crash_do_not_hide_its_cause():
    dead = logged(API, traceback("vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue."))
    crash = logged(ENGINE, traceback(OUT_OF_MEMORY))
    assert verdict(starting(), ready(), crash, served(), dead, served()).cause.category == "gpu-memory"


def test_a_traceback_behind_a_progress_bar_keeps_its_containers_label():
    lines = [
        "\rLoading shards:   0% | 0/1 [00:00<?, ?it/s][2026-03-09 10:15:42 TP1] Scheduler hit an exception: "
        "Traceback (most recent call last):",
        *traceback("KeyError: 3", "sglang/srt/managers/scheduler.py in run_scheduler_process")[1:],
    ]
    cause = verdict(raw("llm-1  | ", lines)).cause
    assert (cause.rank, cause.text) == (1, "KeyError: 3")


def test_a_log_may_begin_at_the_raise():
    error = "RuntimeError: Worker failed with error 'the list is empty'"
    assert verdict(logged(ENGINE, ["    raise RuntimeError(", error])).cause.text == error


def test_refused_settings_need_no_traceback():
    refusal = ["pydantic_core.ValidationError: 1 validation error for CacheConfig", "  Value error, too large"]
    assert verdict(raw("2026-03-09 10:15:42.100 | " + API, refusal)).cause.category == "config"


def test_a_requests_traceback_is_no_failure_in_a_log_that_begins_while_serving():
    request = traceback("ValueError: bad image", "starlette/routing.py in app", "vllm/multimodal/image.py in load")
    assert verdict(raw(API, request)).cause is None


def test_an_unmarked_kernel_assertion_belongs_to_the_rank_whose_next_call_fails():
    assertion = ["kernel.cu:1: gather: block: [1,0,0], thread: [3,0,0] Assertion `i < n` failed."]
    later = fails(2, "RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED")
    cause = verdict(starting(), ready(), assertion, later, died(0)).cause
    assert (cause.rule, cause.rank) == ("device-assert", 2)


@pytest.mark.parametrize("rest", [[], traceback("IndexError: no such expert")])
def test_a_line_that_names_a_rank_and_its_error_is_that_ranks_reason(rest):
    line = "[03/09/2026-10:15:42] [TRT-LLM] [E] [executor] Failed to initialize executor on rank 3: no such expert"
    cause = verdict([line], rest, traceback("RuntimeError: Executor worker returned error")).cause
    assert (cause.rank, "no such expert" in cause.text) == (3, True)


def test_a_devices_fault_explains_the_watchdog_that_follows():
    stamp = "[2026-03-09 10:15:42] "
    serving = [stamp + "server_args=ServerArgs(model_path='m')", stamp + "The server is fired up and ready to roll!"]
    fault = ["EZ9999: The error from device(chipId:1, dieId:0), serial number is 2, there is an aivec error"]
    watchdog = ["[2026-03-09 10:20:42 TP0] Watchdog timeout (self.watchdog_timeout=300)"]
    assert verdict(serving, fault, watchdog).cause.category == "gpu-fault"
    assert verdict(serving, fault, [stamp + "Decode batch."], watchdog).cause.category == "hang"


@pytest.mark.parametrize(("signal", "category"), [(6, "hang"), (9, "host-resource")])
def test_a_watchdog_explains_the_abort_of_its_process_but_no_other_death(signal, category):
    launcher = "2026-03-09T10:15:42.000000Z ERROR shard-manager: text_generation_launcher: "
    watchdog = "[E ProcessGroupNCCL.cpp:475] [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)"
    death = f"{launcher}Shard process was signaled to shutdown with signal {signal} rank=1"
    assert verdict([f"{launcher}Shard complete standard error output:", watchdog, death]).cause.category == category


def test_a_ranks_watchdog_explains_the_abort_that_pythons_fault_handler_then_reports():
    timeout = "[rank1]:[E309 10:20:00.1 ProcessGroupNCCL.cpp:616] [Rank 1] Watchdog caught collective operation timeout"
    assert verdict(starting(), ready(), [timeout, "Fatal Python error: Aborted"]).cause.rule == "collective-timeout"


def test_a_devices_fault_in_a_thread_explains_the_bare_abort_that_follows():
    error = "torch.AcceleratorError: CUDA error: an illegal instruction was encountered"
    thread = ["Exception in thread Thread-5 (loop):", *traceback(error, "threading.py in _bootstrap_inner")]
    abort = ["terminate called after throwing an instance of 'c10::AcceleratorError'"]
    assert verdict(starting(), ready(), thread, abort).cause.category == "gpu-fault"
