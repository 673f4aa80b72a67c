"""All that one server's logs say, and the verdict on its last launch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from inferwatch.core import events
from inferwatch.core.diagnosis.incident import Incident, Said
from inferwatch.core.diagnosis.moment import Moment
from inferwatch.core.diagnosis.reader import LogReader
from inferwatch.core.diagnosis.speakers import Speaker
from inferwatch.core.diagnosis.story import Story
from inferwatch.core.diagnosis.verdict import Outside, Verdict
from inferwatch.core.diagnosis.vocabulary import vocabulary_of
from inferwatch.core.dialects import DIALECTS
from inferwatch.core.flags import parse_command
from inferwatch.core.rules.book import RuleBook
from inferwatch.core.server_command import dialect_of
from inferwatch.core.snapshot import LogLine, LogView, ServerView
from inferwatch.core.text import one_line

MAX_LOGS = 1024
MAX_OBSERVATIONS = 64
HALF_LINE_SECONDS = 1.0  # after this long without its end, a half line is weighed as it stands
LAST_WORDS_SECONDS = 0.6  # how long after an exit the log may still be catching up
_STOP_CODES = (0, 128 + 2, 128 + 15)
_OBSERVED_RULES = {"vanished": "rank-vanished", "oom-killed": "oom-killed", "gpu-fault": "kernel-gpu-fault"}


@dataclass(frozen=True, kw_only=True)
class Observation:
    """A failure that was seen outside the log."""

    kind: Literal["vanished", "oom-killed", "gpu-fault"]
    time: float
    text: str
    rank: int | None = None
    pid: int | None = None
    node: str = ""


@dataclass
class _Log:
    reader: LogReader
    view: LogView
    backlog_bytes: int | None = None
    read_bytes: int = 0
    modified: float | None = None
    fed: float | None = None  # when data last came; None for a backlog


class Launch:
    def __init__(self, rules: RuleBook, fast: bool = True) -> None:
        """`fast=False` takes every line through the parser: the reference that the fast path is tested against."""
        self._rules, self._fast = rules, fast
        self._logs: dict[tuple[str, str], _Log] = {}
        self._kind: str | None = None
        self._command: Sequence[str] = ()
        self._outside = Outside()
        self._count = 0
        self._anchor: Moment | None = None
        self._verdict: Verdict | None = None
        self._expires: float | None = None

    def apply(self, event: events.LogEvent) -> None:
        key = (event.node, event.source)
        if key not in self._logs:
            if len(self._logs) >= MAX_LOGS:
                return
            reader = LogReader(self._rules, event.source, event.node, self._kind, self._fast)
            self._logs[key] = _Log(reader, LogView(source=event.source, node=event.node))
        log = self._logs[key]
        self._verdict = None
        match event:
            case events.LogData():
                self._feed(log, event)
            case events.LogOpened():
                log.reader.finish(log.fed)
                log.reader.renumber()
                log.view = LogView(source=event.source, node=event.node, path=event.path)
                log.backlog_bytes, log.read_bytes, log.modified = event.backlog_bytes, 0, event.modified
            case events.LogSkipped():
                log.reader.skip(event.lines)
            case events.LogEnded():
                log.reader.finish(log.fed)
                log.view, log.backlog_bytes = replace(log.view, ended=True), None
            case events.LogUnavailable():
                log.view = replace(log.view, unavailable=one_line(event.reason))

    def learn_command(self, command: Sequence[str], started: float | None) -> None:
        self._command = command or self._command
        self._outside.started = started or self._outside.started
        self._outside.watched |= bool(command)
        for start in range(min(len(command), 12)):  # it may stand behind `env`, `uv run` or `numactl`
            if dialect := dialect_of(command[start:]):
                self._command = command[start:]
                self.learn_kind(dialect.name)
                break
        self._read_flags()

    def learn_kind(self, kind: str | None) -> None:
        if kind in DIALECTS and self._kind is None:
            self._kind = kind
            for log in self._logs.values():
                if log.reader.story.vocabulary.dialect is None:
                    log.reader.speak(kind)
            self._read_flags()

    def restart(self, time: float) -> None:
        """Another process is the server now. Its log may have said so already."""
        for log in self._logs.values():
            if log.reader.story.is_over or not log.reader.story.relaunched:
                log.reader.begin_launch()
        self._count += 1
        self._outside, self._command, self._verdict = Outside(), (), None

    def note_ready(self, time: float) -> None:
        if self._outside.ready is None:
            self._outside.ready, self._verdict = time, None

    def note_serving(self, time: float) -> None:
        self.note_ready(time)
        for story in self._stories():
            if not story.is_calm:
                story.note_served(Moment(time=time))
                self._verdict = None
        if faults := [one for one in self._outside.incidents if one.weight == "cause" and time > one.due + 10]:
            self._outside.incidents = [one for one in self._outside.incidents if one not in faults]
            self._verdict = None

    def note_stop_requested(self, time: float) -> None:
        if self.view(time).state != "failed":
            self._outside.stop_requested = time
            for story in self._stories():
                story.note_stop_requested(Moment(time=time))
            self._verdict = None

    def note_exit(self, time: float, code: int | None, oom_killed: bool = False) -> None:
        before = self.view(time)
        outside = self._outside
        outside.ended, outside.ended_well, self._verdict = time, code in _STOP_CODES, None
        if oom_killed:
            self.observe(Observation(kind="oom-killed", time=time, text="The container was killed: OOMKilled"))
        elif code is None:
            # Without the code, silence is a failure only where an orderly end would have been logged.
            dialect = DIALECTS.get(before.kind or "")
            if dialect and dialect.exiting and before.state == "ready" and any(log.lines for log in before.logs):
                self._add_observed("server-vanished", time, "The server's process is gone, and logged no shutdown")
        elif not outside.ended_well:
            self._add_observed("exit-code", time, f"The server exited with code {code}")

    def observe(self, observation: Observation) -> None:
        speaker = Speaker(observation.node, pid=observation.pid)
        self._add_observed(
            _OBSERVED_RULES[observation.kind], observation.time, observation.text, speaker, observation.rank
        )

    def view(self, now: float) -> ServerView:
        if self._verdict is None or (self._expires is not None and now >= self._expires):
            self._verdict = self._weigh(now)
        growing = not self._logs or not all(log.view.ended for log in self._logs.values()) or self._outside.watched
        view = self._verdict.view(now, self._anchor, growing)
        return replace(view, launch=self._count, logs=tuple(map(self._log_view, self._logs.values())))

    def _stories(self) -> list[Story]:
        return [log.reader.story for log in self._logs.values()]

    def _feed(self, log: _Log, event: events.LogData) -> None:
        launches = log.reader.launches
        log.fed = None if event.backlog else event.time
        log.reader.feed(event.data, log.fed)
        log.read_bytes += len(event.data)
        if log.view.unavailable or log.view.ended:
            log.view = replace(log.view, unavailable=None, ended=False)
        if not event.backlog:
            log.backlog_bytes = None
        moment = log.reader.story.moment
        if moment.stamp and (time := log.modified if event.backlog else log.reader.story.stamped_time):
            self._anchor = Moment(moment.stamp, time)
        if log.reader.launches != launches and not event.backlog:
            self._count += 1
            outside = self._outside
            alive = outside.ended is None
            self._outside = Outside(flags=outside.flags, watched=outside.watched) if alive else Outside()

    def _read_flags(self) -> None:
        dialect = DIALECTS.get(self._kind or "")
        self._outside.flags = parse_command(self._command, dialect.flag_aliases) if dialect else {}
        self._verdict = None

    def _add_observed(
        self, rule_id: str, time: float, text: str, speaker: Speaker | None = None, rank: int | None = None
    ) -> None:
        if len(self._outside.incidents) >= MAX_OBSERVATIONS:
            return
        text = one_line(text)
        phase = self.view(time).phase
        incident = Incident(
            self._rules, "observation", speaker or Speaker(), 0, Moment(time=time), phase, about_rank=rank
        )
        incident.due = time + (0 if speaker else LAST_WORDS_SECONDS)
        own = [hit for hit in self._rules.hits(text, frozenset()) if hit.rule.id == rule_id]
        incident.say(Said(None, text, own or [self._rules.by_id(rule_id, text)]))
        incident.add_evidence(LogLine(number=0, text=text, node=incident.speaker.node))
        self._outside.incidents.append(incident)
        self._verdict = None

    def _weigh(self, now: float) -> Verdict:
        stories, deadlines = [], []
        for log in self._logs.values():
            due = 0 if log.fed is None or self._outside.ended else log.fed + HALF_LINE_SECONDS
            half_line = log.reader.has_half_line and self._backlog_ratio(log) is None
            stories.append(log.reader.with_half_line(log.fed) if half_line and now >= due else log.reader.story)
            deadlines += [due] if half_line and now < due else []
        if not stories:
            stories = [Story(self._rules, vocabulary_of(self._kind), "", "")]
        verdict = Verdict(self._rules, stories, self._outside, now)
        self._expires = min([*deadlines, *filter(None, [verdict.expires])], default=None)
        return verdict

    def _backlog_ratio(self, log: _Log) -> float | None:
        return log.read_bytes / log.backlog_bytes if log.backlog_bytes and log.read_bytes < log.backlog_bytes else None

    def _log_view(self, log: _Log) -> LogView:
        return replace(log.view, lines=log.reader.lines, backlog_ratio=self._backlog_ratio(log))
