"""A finished log that ends with an error, but shows no server dying of it."""

import pytest

from inferwatch.api import diagnose_text
from inferwatch.core import events
from inferwatch.core.monitor import Monitor
from inferwatch.core.rules.loading import builtin_rules
from inferwatch.outputs.verdict import verdict_text
from tests.support.stage import HEALTHY
from tests.support.vllm_logs import starting, text_of

TRACEBACK = 'Traceback (most recent call last):\n  File "/app/main.py", line 3, in run\n'
GLOO = f"{TRACEBACK}RuntimeError: Gloo connectFullMesh failed with no error\n"
NO_NVCC = "(Worker_TP1 pid=11) ERROR 03-09 10:15:42 [multiproc_executor.py:1] RuntimeError: Could not find nvcc\n"
GOES_ON = "(Worker_TP1 pid=11) INFO 03-09 10:15:43 [gpu_worker.py:1] Using another backend\n"


@pytest.mark.parametrize(
    ("log", "state", "cure"), [(GLOO, "unknown", "GLOO_SOCKET_IFNAME"), (NO_NVCC, "starting", "CUDA toolkit")]
)
def test_a_paste_gets_its_advice_and_keeps_its_state(log, state, cure):
    view = diagnose_text(log)
    [warning] = view.warnings
    assert (view.state, view.cause, warning.rule) == (state, None, "last-error")
    assert cure in warning.advice[0]
    assert "or a failure" not in verdict_text(view) and "no failure so far" not in verdict_text(view)


@pytest.mark.parametrize(
    "log",
    [
        f"{TRACEBACK}KeyError: 'name'\n",  # any program's
        NO_NVCC + GOES_ON,
        NO_NVCC.replace("ERROR", "WARNING"),
        HEALTHY + NO_NVCC,
    ],
    ids=["no server", "it went on", "it only warned", "it had served"],
)
def test_other_endings_get_none(log):
    assert "last-error" not in [warning.rule for warning in diagnose_text(log).warnings]


def test_a_log_that_may_grow_gets_none():
    monitor = Monitor(builtin_rules())
    monitor.apply(events.LogOpened(time=1))
    monitor.apply(events.LogData(time=2, data=(text_of(starting(2)) + NO_NVCC).encode()))
    monitor.apply(events.Tick(time=20))
    [view] = monitor.snapshot().servers
    assert (view.state, view.warnings) == ("starting", ())
