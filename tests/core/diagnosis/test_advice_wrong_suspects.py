"""Failures whose words or frames point at an innocent package or setting."""

import pytest

from tests.support.cures import assert_cure, without_log
from tests.support.server_logs import ollama, sglang, thrown, vllm

WAITED = "ValueError: TP rank 0 could finish the model loading, but there are other ranks that didn't finish loading."
NO_SYMBOL = "ImportError: /venv/deep_ep/_C.so: undefined symbol: ncclCommQuery"
READING = "vllm/model_executor/model_loader/weight_utils.py in safetensors_weights_iterator"
NOT_JSON = "vllm serve: error: argument --hf-overrides: Value {} cannot be converted to <function loads at 0x1>.\n"


@pytest.mark.parametrize(
    ("log", "cure", "not_this"),
    [
        (sglang(WAITED, after="Load weight begin.", tp_size=2, speculative_algorithm="EAGLE"), "TIMEOUT_S", "Speculative"),
        (vllm(NO_SYMBOL, "deep_ep/__init__.py in <module>"), "uninstall deep_ep", "--all2all-backend"),
        (vllm("ValueError: could not determine the shape of object type 'x'", READING), "checkpoint", "split evenly"),
        (vllm("AttributeError: 'State' object has no attribute 'x'", "starlette/datastructures.py in __getattr__"), "vllm serve", "starlette"),
        (vllm("RuntimeError: buffer_size (9 B) exceeds device memory budget (8 B)", load_format="instanttensor"), "without --load-format", "checkpoint"),
        (NOT_JSON.format('{{"a": 1}}'), "doubled braces", "single quotes"),
        (NOT_JSON.format("{a:{b:1}}"), "single quotes", "doubled braces"),
        (ollama(thrown("filesystem error: status: Permission denied [/opt/a.so]"), "SIGABRT: abort"), "chown", "dmesg"),
    ],
    ids=without_log,
)  # fmt: skip
def test_the_advice_goes_to_the_real_cause(log, cure, not_this):
    assert_cure(log, cure, not_this)
