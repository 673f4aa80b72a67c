"""Which of several finished logs belong to one launch."""

from __future__ import annotations

import os
from collections.abc import Sequence

from inferwatch.core.dialects import dialect_named
from inferwatch.core.launch.launch_log import LaunchLog
from inferwatch.core.launch.layout import flagged_nodes, has_node_flags

APART_SECONDS = 600  # logs with so long a gap between them are of different launches
_ZONE_SECONDS = 900


def _model(log: LaunchLog) -> str | None:
    return log.progress.facts.get("model") or log.progress.flags.get("model")


def _is_whole_launch(log: LaunchLog) -> bool:
    """True when the log has a launch's first lines, and the launch has no other node that would print them too."""
    dialect, flags = log.matcher.dialect or dialect_named(None), log.progress.flags
    spans_nodes = flagged_nodes(dialect, flags) > 1 or has_node_flags(dialect, flags)
    # Workers that no engine's first line precedes are another node's.
    has_engine = any(pattern == dialect.launch_start[-1] for _, pattern in log.starts_seen)
    spans_nodes |= not has_engine and any(process.is_worker for process in log.processes.known.values())
    return not spans_nodes and bool(log.starts_seen)


def _span(log: LaunchLog) -> tuple[float, float] | None:
    first = log.began.stamp_seconds if log.began and ":" in log.began.stamp else None
    return None if first is None else (first, log.moment.stamp_seconds or first)


def _may_share_a_launch(one: LaunchLog, other: LaunchLog) -> bool:
    if one.matcher.servers and other.matcher.servers and one.matcher.servers.isdisjoint(other.matcher.servers):
        return False
    if (_model(one) and _model(other) and _model(one) != _model(other)) or (
        _is_whole_launch(one) and _is_whole_launch(other)
    ):
        return False
    first, second = _span(one), _span(other)
    if first is None or second is None or max(first[0], second[0]) - min(first[1], second[1]) <= APART_SECONDS:
        return True
    # Nodes may be in different time zones, and then begin a multiple of 15 minutes apart.
    return _in_step(first[0] - second[0])


def _in_step(seconds: float) -> bool:
    return abs(seconds) < 86400 and min(seconds % _ZONE_SECONDS, -seconds % _ZONE_SECONDS) < 20


def by_launch(logs: Sequence[LaunchLog]) -> list[list[LaunchLog]]:
    """A log that could be part of several launches goes to the one whose file name is most like its own."""
    groups: list[list[LaunchLog]] = []
    for log in sorted(logs, key=lambda log: (not log.starts_seen, log.matcher.dialect is None)):
        fitting = [group for group in groups if all(_may_share_a_launch(log, other) for other in group)]
        if fitting:
            max(fitting, key=lambda group: len(os.path.commonprefix([group[0].source, log.source]))).append(log)  # noqa: RUF071
        else:
            groups.append([log])
    return sorted((sorted(group, key=logs.index) for group in groups), key=lambda group: logs.index(group[0]))
