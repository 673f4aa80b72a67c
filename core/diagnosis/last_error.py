"""The error that a finished log ends with, where nothing shows that a server died of it. Pastes are often cut so."""

from __future__ import annotations

from inferwatch.core.diagnosis.incident import Incident
from inferwatch.core.launch.launch_log import LaunchLog

NEAR_THE_END_LINES = 5
_WEIGHTS = ("cause", "vague", "unknown")


def last_error(log: LaunchLog) -> Incident | None:
    """The weightiest of its last lines. Any program can raise an exception, so an unknown one needs a server."""
    end = max((line.number for line in log.last_lines), default=0)
    last = [
        one
        for one in log.incidents.open
        if one.weight in _WEIGHTS
        and not (one.went_on or one.was_handled or one.aside or one.in_request)
        and one.evidence
        and end - one.evidence[-1].number < NEAR_THE_END_LINES
        and (log.matcher.dialect or (one.rule and not one.rule.used_for))
    ]
    return min(last, key=lambda one: _WEIGHTS.index(one.weight), default=None)
