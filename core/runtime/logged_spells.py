"""The timeline of a log that was written before we looked."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from itertools import groupby

from inferwatch.core.events import Episode
from inferwatch.core.launch.failed_requests import FailedRequests, FailureRun
from inferwatch.core.log.moment import Moment
from inferwatch.core.runtime.timeline import MAX_EPISODES
from inferwatch.core.series import Trend
from inferwatch.core.snapshot import REQUESTS_FAILING

_SHORTEST_SECONDS = 20.0
_FULL_RATIO = 0.95


def _spells(trend: Trend | None, lowest: float) -> Iterator[tuple[float, float, list[float]]]:
    """The start, end and peaks of each stretch in which the figure reached `lowest`."""
    for is_high, run in groupby(trend.slots() if trend else (), key=lambda slot: (slot.peak or 0) >= lowest):
        if is_high:
            slots = list(run)
            yield slots[0].start, slots[-1].end, [slot.peak or 0 for slot in slots]


def slow_spells(trends: Mapping[str, Trend]) -> Iterator[Episode]:
    """A slot holds its peak, which may be one moment's, so a spell needs three of them."""
    for began, ended, peaks in _spells(trends.get("waiting"), 1):
        if len(peaks) >= 3 and ended - began >= _SHORTEST_SECONDS:
            text = f"Requests queued, up to {max(peaks):.0f} at once"
            yield Episode(began=began, ended=ended, kind="slow", rule="queue", text=text)
    for began, ended, peaks in _spells(trends.get("kv_cache"), _FULL_RATIO):
        if len(peaks) >= 3 and ended - began >= _SHORTEST_SECONDS:
            yield Episode(began=began, ended=ended, kind="slow", rule="kv-cache", text="The KV cache was full")


class FailingSpells:
    """Every run of failed requests that would have been a warning. The verdict knows only the latest."""

    def __init__(self) -> None:
        self.requests = FailedRequests()
        self._runs: deque[tuple[float, FailureRun]] = deque(maxlen=MAX_EPISODES)  # with the time at which each began

    def note_failure(self, time: float) -> None:
        before = self.requests.current
        self.requests.note_status(0, Moment(time=time), status="")
        if (run := self.requests.current) and run is not before and time:
            if self._runs and not self._runs[-1][1].counts:
                self._runs.pop()
            self._runs.append((time, run))

    def episodes(self, shift_seconds: float) -> Iterator[Episode]:
        for began, run in self._runs:
            if run.counts:
                yield Episode(
                    began=began + shift_seconds,
                    ended=(run.last.time or began) + shift_seconds,
                    kind="warning",
                    rule=REQUESTS_FAILING,
                    text=f"{run.failed:,} requests failed",
                )
