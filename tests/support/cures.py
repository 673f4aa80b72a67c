"""Checks on the advice for a failed log."""

from inferwatch.api import diagnose_text
from inferwatch.core import events
from inferwatch.core.monitor import Monitor
from inferwatch.core.rules.loading import builtin_rules
from tests.support.vllm_logs import text_of


def advice(log):
    return " ".join(diagnose_text(log).cause.advice)


def first_advice(log):
    """As far as most people read."""
    return " ".join(diagnose_text(log).cause.advice[:3])[:700]


def assert_cure(log, cure, not_this):
    assert cure in first_advice(log)
    assert not_this not in advice(log)


def without_log(value):
    """A test's id."""
    return "" if "\n" in value else value


def live(command, *parts, before=()):
    monitor = Monitor(builtin_rules())
    found = events.ServerFound(time=1, pid=10, command=tuple(command.split() if isinstance(command, str) else command))
    logged = events.LogData(time=2, data=text_of(*parts).encode())
    ending = (events.ServerExited(time=3, code=1), events.Tick(time=10))  # a verdict waits for last words
    for event in (events.LogOpened(time=1), found, *before, logged, *ending):
        monitor.apply(event)
    return monitor.snapshot().servers[0].cause
