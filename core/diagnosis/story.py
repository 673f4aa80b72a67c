"""One launch as one log tells it."""

from __future__ import annotations

import re
from collections import deque

from inferwatch.core.diagnosis import echoes
from inferwatch.core.diagnosis.incident import Incident, Kind
from inferwatch.core.diagnosis.ledger import Ledger
from inferwatch.core.diagnosis.moment import Moment
from inferwatch.core.diagnosis.progress import Progress
from inferwatch.core.diagnosis.speakers import LAST_LINES, Speaker, Speakers
from inferwatch.core.diagnosis.untangling import Untangler
from inferwatch.core.diagnosis.vocabulary import Sign, Vocabulary
from inferwatch.core.log.parsing import ParsedLine
from inferwatch.core.rules.book import RuleBook
from inferwatch.core.snapshot import LogLine

MAX_SHOWN_CHARACTERS = 2000
MAX_WARNINGS = 20
SERVED_TO_OUTLIVE_A_STOP = 10
CANCELLATION_LINES = 40  # Slurm cancels a step at once when one of its tasks fails
_NOT_ROUTINE = ("fact", "successor", "exit-failed", "harmless-if-serving", "relaunch")
_WINDING_DOWN = re.compile(r"(?i)shut|exit|terminat|kill|clean|stop|clos|abort")
_CONTAINER_ENDED = re.compile(r"(\S{1,200}) exited with code \d")
_SERVER_CODE = re.compile(r"vllm|sglang|tensorrt|text_generation|openvino|[/\\](?:torch|ray)[/\\]")
# Narrower than that: a client may use torch, or have a server's name in its own.
_SERVER_PROCESS_CODE = re.compile(
    r"[/\\](?:vllm|sglang|tensorrt_llm|text_generation_server|uvicorn|multiprocessing)[/\\]"
)
_BENCHMARK_CODE = re.compile(r"[/\\](?:vllm[/\\]benchmarks[/\\]|bench(?:mark)?_serving\.py)")
_INTERRUPTED = re.compile(r"KeyboardInterrupt\b")


def _is_a_clients(incident: Incident) -> bool:
    """A job's log also holds the scripts that use the server. Their tracebacks end their own process."""
    if not (incident.phase == "serving" and incident.ends_process and incident.speaker.is_anonymous):
        return False
    stack = incident.stack
    return any(map(_BENCHMARK_CODE.search, stack)) or not any(map(_SERVER_PROCESS_CODE.search, stack))


class Story:
    def __init__(
        self, rules: RuleBook, vocabulary: Vocabulary, source: str, node: str, relaunched: bool = False
    ) -> None:
        self.rules = rules
        self.vocabulary = vocabulary
        self.source, self.node = source, node
        self.relaunched = relaunched
        self.failed_before: Story | None = None  # the last launch in this log, if it failed
        self.speakers = Speakers(node)
        self.progress = Progress()
        self.ledger = Ledger()
        self.warnings: dict[str, Incident] = {}
        self.last_lines: deque[LogLine] = deque(maxlen=LAST_LINES)
        self.first_error: LogLine | None = None
        self.began: Moment | None = None
        self.moment = Moment()
        self.stamped_time: float | None = None  # when the last line with a stamp arrived
        self.stopped: Moment | None = None
        self.exiting = False
        self._before_exit: list[Incident] | None = None  # while it is only presumed that someone asked for the exit
        self._served_since_stop: int | None = None  # while the server itself has not said that it stops
        self._echo: echoes.OpenEcho | None = None
        self._batch_done = False
        self._labelled = 0, ""
        self._own_labels: set[str] = set()  # of the containers that have spoken this dialect
        self._failed_call: tuple[Speaker, str] | None = None  # who reported it, and its stamp
        self._starts_seen: set[tuple[str, str]] = set()
        self._untangler = Untangler(rules, self._begin_incident)

    @property
    def is_calm(self) -> bool:
        """Serving, so that one more proof of it changes nothing."""
        quiet = not (self.ledger.incidents or self._waits())
        settled = quiet if self.stopped is None else self._served_since_stop is None
        return self.progress.phase == "serving" and settled

    @property
    def is_over(self) -> bool:
        return self.stopped is not None or self.ledger.failing

    def can_skip(self, number: int) -> bool:
        """Whether lines that match none of our patterns can be left unread from here on."""
        return self._echo is None and self._untangler.is_idle(number) and not self.ledger.is_watching(number)

    def is_over_at(self, line: ParsedLine, signs: list[Sign]) -> bool:
        """Whether this line belongs to the next launch."""
        if self._echo and self._echo.holds(line):
            return False
        relaunches = line.message.startswith("usage: ") or any(sign.meaning == "relaunch" for sign in signs)
        if relaunches and (self.exiting or self.ledger.main_process_ended):
            return True
        if self.stopped and any(sign.meaning == "unit-started" for sign in signs):
            return True
        starts = {(line.label, sign.pattern) for sign in signs if sign.meaning == "start"}
        if not starts or line.dp:  # each data-parallel replica announces itself
            return False
        if starts & self._starts_seen:
            return True
        if self._starts_seen and all(label != line.label for label, _ in self._starts_seen):
            return False  # a slower node of this launch
        failed = self.ledger.proved or (not self._starts_seen and self.ledger.failing)
        return failed or self.stopped is not None or self.progress.phase == "serving"

    def read(self, line: ParsedLine, signs: list[Sign], number: int, time: float | None) -> None:
        if self._echo and self._is_client_text(self._echo, line, signs, number):
            return
        if line.stamp or time != self.moment.time:
            self.moment = Moment(line.stamp or self.moment.stamp, time)
        if line.stamp:
            self.stamped_time = time
        if self.began is None or not (self.began.stamp or self.began.time):
            self.began = self.moment
        if number == self._labelled[0]:  # a wrapper labels a line once, however often a progress bar redraws it
            line.label = line.label or self._labelled[1]
        self._labelled = number, line.label
        speaker = self.speakers.of(line)
        shown = LogLine(number=number, text=line.message[:MAX_SHOWN_CHARACTERS], source=self.source, node=self.node)
        subject = speaker if line.about_rank is None else self.speakers.of_rank(line.label, line.about_rank)
        if line.message:
            self._show(shown, subject, time)
        if signs:
            if signs[0].meaning == "echo":
                self._echo = echoes.OpenEcho(line, number) if echoes.OpenEcho.begins_in(line.message) else None
                return
            if line.label and len(self._own_labels) < 1000:
                self._own_labels.add(line.label)
            for sign in signs:
                self._follow(sign, line, subject, number)
            if any("?P<arguments>" in sign.pattern for sign in signs):
                return
            if self.progress.phase == "serving" and any(sign.meaning == "harmless-if-serving" for sign in signs):
                return
        if self.stopped:
            return
        routine = any(sign.meaning not in _NOT_ROUTINE for sign in signs)
        incident = self._untangler.read(line, speaker, shown, self.vocabulary, routine)
        if incident and incident.links[-1].message:
            self._weigh(incident, shown)
        elif self.ledger.incidents and not incident and self._is_ordinary(line, routine):
            self.ledger.note_ordinary_line(speaker, number)

    def peek(self, line: ParsedLine, signs: list[Sign]) -> None:
        """A progress bar's latest state has no line end yet."""
        for sign in signs:
            if sign.meaning == "progress":
                self.progress.read_loading(sign, line.message.strip(), self.speakers.of(line))

    def renumber(self, lines: int) -> None:
        """Distances between incidents must hold across files. Quoted lines keep the numbers that they had."""
        self._untangler.renumber(lines)
        self._echo = None
        for incident in {*self.ledger.incidents, *self.ledger.struck}:
            incident.number -= lines - 1
        for speaker in self.speakers.known.values():
            speaker.last_number -= lines - 1

    def note_ready(self, moment: Moment) -> None:
        if not self.stopped:
            self.progress.reach("serving", moment)
            self.ledger.note_ready()
            self._end_waits()

    def note_served(self, moment: Moment) -> None:
        if self._served_since_stop is not None:
            self._served_since_stop += 1
            if self._served_since_stop >= SERVED_TO_OUTLIVE_A_STOP:
                self.stopped = self._served_since_stop = None
        if not (self.stopped or self.exiting) and self.ledger.note_served():
            self.progress.reach("serving", moment)
            self._untangler.close_finished()
            self._end_waits()

    def note_stop_requested(self, moment: Moment, number: int | None = None) -> None:
        self._before_exit = self._served_since_stop = None
        if number is not None:
            self.ledger.note_stop_requested(moment, number)
        if not self.stopped and not self.ledger.failing:
            self.stopped, self.ledger.incidents = moment, []

    def _presume_stop(self, number: int) -> None:
        """A shell's or a supervisor's word may be about another program that writes to this log."""
        confirmed = self.exiting or (self.stopped is not None and self._served_since_stop is None)
        self.note_stop_requested(self.moment, number)
        if self.stopped and not confirmed:
            self._served_since_stop = 0

    def _failed_task(self, number: int) -> Incident | None:
        """A cancellation that follows a task's failure is its result, and nobody's request."""
        for one in reversed(self.ledger.incidents):
            if number - one.number > CANCELLATION_LINES:
                break
            if (hit := one.finding.hit) and hit.rule.id == "task-exited" and not one.went_on:
                return one
        return None

    def _is_client_text(self, echo: echoes.OpenEcho, line: ParsedLine, signs: list[Sign], number: int) -> bool:
        if number - echo.number > echoes.MAX_LINES or (signs and signs[0].meaning == "echo"):
            self._echo = None
            return False
        if echo.ends_in(line):
            self._echo = None
            self.ledger.incidents = [one for one in self.ledger.incidents if one.number < echo.number]
            return True
        return echo.holds(line)

    def _show(self, shown: LogLine, speaker: Speaker, time: float | None) -> None:
        for lines in (self.last_lines, speaker.last_lines):
            if lines and lines[-1].number == shown.number:  # a progress bar redrawn
                lines.pop()
            lines.append(shown)
        speaker.last_line_time, speaker.last_number = time, shown.number

    def _follow(self, sign: Sign, line: ParsedLine, speaker: Speaker, number: int) -> None:
        message = line.message.strip()
        match sign.meaning:
            case "start" if not line.dp:
                if not self._starts_seen and self.progress.phase is None:
                    self.began = self.moment  # what came before was a script's, or another program's
                if len(self._starts_seen) < 1000:
                    self._starts_seen.add((line.label, sign.pattern))
            case "fact" if self.vocabulary.dialect:
                self.progress.read_facts(sign, message, speaker, self.vocabulary.dialect)
            case "phase" if sign.phase and not self.stopped:
                if self.progress.reach(sign.phase, self.moment, speaker):
                    self.ledger.note_advance(speaker, sign.phase)
                    self._end_waits()
            case "progress" | "loaded":
                self.progress.reach("loading-weights", self.moment, speaker)
                self.progress.read_loading(sign, message, speaker)
                if sign.meaning == "loaded":
                    self.ledger.note_advance(speaker, "loading-weights")
            case "ready":
                self.note_ready(self.moment)
            case "serving":
                self.note_served(self.moment)
            case "stop":
                self.ledger.note_engine_answers()
                self.note_stop_requested(self.moment, number)
            case "stop-from-outside":
                if task := self._failed_task(number):
                    task.ends_process = True
                else:
                    self._presume_stop(number)
            case "stop-if-serving" if self.progress.phase == "serving":
                self._presume_stop(number)
            case "exiting":
                self.exiting, self._served_since_stop = True, None
                if not self.stopped:
                    self.ledger.note_exiting(number)
                    before = self.ledger.incidents
                    self.note_stop_requested(self.moment)
                    self._before_exit = before if self.stopped else None
            case "exit-failed" if self._before_exit is not None:
                self.stopped, self.ledger.incidents, self._before_exit = None, self._before_exit, None
            case "call-failed":
                self._failed_call = speaker, self.moment.stamp
                self.ledger.note_call_failed(number)
            case "batch":
                self._batch_done = "100%" in message

    def _begin_incident(self, kind: Kind, speaker: Speaker, number: int) -> Incident:
        loading = speaker.phase == "loading-weights" and speaker.progress != 1 and self.progress.phase != "serving"
        phase = speaker.phase if loading and speaker.is_worker and speaker.shards else self.progress.phase
        incident = Incident(self.rules, kind, speaker, number, self.moment, phase, source=self.source)
        incident.amid_loading = loading and phase == "loading-weights"
        self.ledger.add(incident)
        return incident

    def _weigh(self, incident: Incident, shown: LogLine) -> None:
        weight, hit, _, _ = incident.finding
        if _INTERRUPTED.match(incident.links[-1].message[0].text):
            heading = None if incident.heading and incident.heading.is_fatal_cause else incident.heading
            self.ledger.incidents = [one for one in self.ledger.incidents if one not in (incident, heading)]
            self._presume_stop(shown.number)
            return
        if hit and hit.rule.id == "time-limit" and self._served_until(incident):
            self.warnings[hit.rule.id] = incident  # a job that serves has no other way to end
            self.ledger.incidents = []
            self.note_stop_requested(self.moment)
            return
        if self._is_expected(incident) or self._is_a_neighbours(incident) or _is_a_clients(incident):
            self.ledger.incidents = [one for one in self.ledger.incidents if one not in (incident, incident.heading)]
            return
        if weight == "warning" and hit and (hit.rule.id in self.warnings or len(self.warnings) < MAX_WARNINGS):
            self.warnings[hit.rule.id] = incident
        if weight not in ("noise", "warning") and not incident.quiet:
            self.first_error = self.first_error or shown
            self.ledger.note_error()
        elif incident.kind == "line" and weight != "cause" and self.ledger.incidents[-1:] == [incident]:
            self.ledger.incidents.pop()

    def _served_until(self, incident: Incident) -> bool:
        return incident.phase == "serving" and not any(
            one.alerts for one in self.ledger.incidents if one is not incident
        )

    def _is_expected(self, incident: Incident) -> bool:
        """An exit that was foretold, a call that the engine outlives, or its end when a script has all its answers."""
        weight, hit, _, _ = incident.finding
        if hit and hit.rule.id == "task-exited":  # after the server's own last words, it adds nothing
            return any(one.alerts for one in self.ledger.incidents)
        if self._failed_call == (incident.speaker, incident.moment.stamp):
            return incident.kind == "exception" and not incident.ends_process and not incident.is_fatal_cause
        return self._batch_done and weight == "death" and hit is not None and not hit.groups and incident.kind == "line"

    def _is_a_neighbours(self, incident: Incident) -> bool:
        """Compose writes all its containers into one log, and they fail for reasons of their own."""
        if not self._own_labels or not incident.speaker.is_anonymous:
            return False
        if ended := _CONTAINER_ENDED.match(incident.finding.said.text):
            return not any(label in ended[1] for label in self._own_labels)
        label = incident.speaker.label
        if not label or label[0].isdigit() or label in self._own_labels:  # a number is a task of this job
            return False
        is_ours = incident.proves or incident.is_fatal_cause or any(map(_SERVER_CODE.search, incident.stack))
        return incident.kind == "exception" and incident.traced and not is_ours

    def _is_ordinary(self, line: ParsedLine, routine: bool) -> bool:
        is_record = line.level in ("info", "debug") or (line.logger == "dated" and not line.level)
        return (routine or is_record) and not _WINDING_DOWN.search(line.message[:200])

    def _waits(self) -> list[str]:
        """Warnings that something is being waited for."""
        return [
            key for key, one in self.warnings.items() if one.finding.hit and one.finding.hit.rule.category == "hang"
        ]

    def _end_waits(self) -> None:
        for key in self._waits():
            del self.warnings[key]
