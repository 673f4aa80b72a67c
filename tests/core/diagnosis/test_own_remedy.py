"""What a message itself says to do is quoted; where that is one change of a flag, it is a fix too."""

import pytest

from inferwatch.api import diagnose_text
from tests.support.cures import advice
from tests.support.vllm_logs import fails, starting, text_of, traceback


def refused(words, **flags):
    return text_of(starting(**flags), fails(0, f"ValueError: {words}", "vllm/config/vllm.py in check"))


def changes(log):
    return [(fix.set, fix.unset) for fix in diagnose_text(log).cause.fixes]


@pytest.mark.parametrize(
    ("words", "change"),
    [
        ("It has no kernel here; use --attention-backend FLASH_ATTN or FLEX_ATTENTION.", {"--attention-backend": "FLASH_ATTN"}),
        ("That cannot work. Please set `--block-size` to 64.", {"--block-size": "64"}),
        ("Graphs cannot be used. Re-run with --enforce-eager instead.", {"--enforce-eager": ""}),
        ("Graphs cannot be used. Set enforce_eager=True to go on.", {"--enforce-eager": ""}),
        ("It cannot overlap. Try passing --no-async-scheduling.", {"--no-async-scheduling": ""}),
    ],
)  # fmt: skip
def test_an_order_to_set_a_flag_is_a_fix(words, change):
    assert changes(refused(words))[0] == (change, ())


@pytest.mark.parametrize("order", ["drop", "run without", "do not use"])
def test_an_order_to_leave_a_flag_out_is_a_fix(order):
    log = refused(f"It was never tried with balancing; {order} --enable-eplb.", enable_eplb=True)
    assert changes(log)[0] == ({}, ("--enable-eplb",))


@pytest.mark.parametrize(
    "order",
    [
        "use a different --kv-cache-dtype for it",
        "set --max-model-len to at most that",
        "set --kv-cache-dtype explicitly",
        "use --dtype bfloat16 with --kv-cache-dtype auto",
        "use --no-such-flag",
        "set VLLM_SOMETHING=0",
        "use --worker-cls evil",
        "pass trust_remote_code=True",
        "Consider reducing tensor_parallel_size",
    ],
)
def test_any_other_order_is_only_quoted(order):
    log = refused(f"That cannot work; {order}. It is a pity.")
    assert f'The message itself suggests: "{order}".' in advice(log)
    assert changes(log) == []


@pytest.mark.parametrize(
    "words",
    [
        "--block-size 8 cannot be combined with --enable-eplb",
        "Cannot set --headless and --api-server-count together",
        "It cannot be used with VLLM_SOMETHING=1.",
        "nvcc --generate-dependencies-with-compile --dependency-output a.d",
        "It broke. Set VLLM_LOGGING_LEVEL=DEBUG to see why.",
        "It broke. Run of the kernel failed.",
    ],
)
def test_a_setting_that_is_only_named_is_not_suggested(words):
    assert "itself suggests" not in advice(refused(words))


def test_what_is_so_already_is_not_suggested():
    assert "itself suggests" not in advice(refused("That cannot work. Use --enforce-eager.", enforce_eager=True))


def test_sglangs_stock_list_after_a_failed_capture_is_not_about_this_error():
    lines = traceback(
        "Exception: Capture cuda graph failed: wrong rank", "sglang/srt/managers/scheduler.py in run_scheduler_process"
    )
    log = text_of(lines, ["Possible solutions:", "1. set --mem-fraction-static to a smaller value"])
    assert "--mem-fraction-static" not in advice(log)
