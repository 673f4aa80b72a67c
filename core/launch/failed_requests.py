"""Runs of failed requests in a log. A few among many that are answered are a client's own affair."""

from __future__ import annotations

import re
from collections import Counter

from msgspec import Struct, field

from inferwatch.core.log.moment import Moment, seconds_between

ANSWERS_TO_END = 20  # in a row
QUIET_SECONDS_TO_END = 900
MAX_MESSAGES = 32
_PLAIN_ROUTE = re.compile(r"(?:/[a-z][a-z_]{0,15}\d?){1,8}")  # any other may hold a key
_FIGURES = re.compile(r"\d+|[0-9a-f-]{16,}")


def is_failing(failed: float, by_the_server: float, answered: float) -> bool:
    """Whether so many failures, some of them the server's own (HTTP 5xx) or alike, are worth a warning."""
    share = failed / (failed + answered) if failed else 0
    return (share >= 0.5 and (by_the_server >= 3 or failed >= 5)) or (share >= 0.1 and failed >= 10)


class FailureRun(Struct):
    line: int
    last: Moment
    statuses: Counter[str] = field(default_factory=Counter)
    kinds: Counter[str] = field(default_factory=Counter)  # of messages, without their figures
    messages: dict[str, tuple[int, str]] = field(default_factory=dict)  # the first of each kind, with its line
    requests: Counter[str] = field(default_factory=Counter)  # as in "POST /v1/embeddings 404"
    answered: int = 0  # between its failures
    answered_since: int = 0
    has_unhandled: bool = False  # an exception reached the web server, which answers 500 on any route
    has_failed_probe: bool = False  # on a route where no client can be to blame

    @property
    def failed(self) -> int:
        """A server may log the status, the message or both."""
        return self.statuses.total() or self.kinds.total()

    @property
    def commonest(self) -> tuple[int, str] | None:
        return self.messages[self.kinds.most_common(1)[0][0]] if self.kinds else None

    @property
    def usual_request(self) -> str:
        """The route and status of at least half of the failures."""
        return next((request for request, count in self.requests.most_common(1) if 2 * count >= self.failed), "")

    @property
    def counts(self) -> bool:
        if self.has_failed_probe and self.has_unhandled and self.kinds and not (self.answered or self.answered_since):
            return True
        own = sum(count for status, count in self.statuses.items() if status.startswith("5"))
        return is_failing(self.failed, min(self.failed, max(own, *self.kinds.values(), 0)), self.answered)


class FailedRequests:
    def __init__(self) -> None:
        self.current: FailureRun | None = None
        self._ended: FailureRun | None = None  # the last long one
        self._statuses: Counter[str] = Counter()
        self._messages = 0

    @property
    def totals(self) -> dict[str, int]:
        """Of the whole launch, by status. Where the server logs only messages, they count as "4xx/5xx"."""
        return dict(self._statuses) or ({"4xx/5xx": self._messages} if self._messages else {})

    @property
    def latest(self) -> FailureRun | None:
        return self.current if self.current and self.current.counts else self._ended

    def _run(self, line: int, moment: Moment) -> FailureRun:
        if self.current and (seconds_between(self.current.last, moment) or 0) > QUIET_SECONDS_TO_END:
            self._end(self.current)
        run = self.current = self.current or FailureRun(line, moment)
        run.answered, run.answered_since, run.last = run.answered + max(0, run.answered_since), 0, moment
        return run

    def _end(self, run: FailureRun) -> None:
        self._ended, self.current = run if run.counts and run.failed >= 10 else self._ended, None

    def note_status(self, line: int, moment: Moment, status: str, route: str = "") -> None:
        self._statuses[status] += 1
        run, request = self._run(line, moment), f"POST {route} {status}"
        run.statuses[status] += 1
        if _PLAIN_ROUTE.fullmatch(route) and (request in run.requests or len(run.requests) < MAX_MESSAGES):
            run.requests[request] += 1

    def note_unhandled(self, line: int, moment: Moment) -> None:
        self._run(line, moment).has_unhandled = True

    def note_failed_probe(self, line: int, moment: Moment) -> None:
        self._run(line, moment).has_failed_probe = True

    def note_message(self, message: str, line: int, moment: Moment, also_answered: bool = False) -> None:
        self._messages += 1
        run, kind = self._run(line, moment), _FIGURES.sub("", message[:120])
        run.answered_since -= also_answered
        if kind in run.kinds or len(run.kinds) < MAX_MESSAGES:
            run.kinds[kind] += 1
            run.messages.setdefault(kind, (line, message[:500]))

    def note_answers(self, answered: re.Pattern[bytes] | None, data: bytes, start: int, end: int) -> None:
        """Counts the answers in these raw lines, for as long as a run lasts."""
        if (run := self.current) and answered:
            for _ in answered.finditer(data, start, end):
                run.answered_since += 1
                if run.answered_since >= ANSWERS_TO_END:
                    return self._end(run)
        return None
