"""One launch as one log shows it. Hands each parsed line to the parts that follow phases, errors and the end."""

from __future__ import annotations

from collections import deque

from inferwatch.core.diagnosis.caught_errors import CaughtErrors
from inferwatch.core.diagnosis.harmless import HarmlessErrors
from inferwatch.core.diagnosis.incident import Incident, Kind
from inferwatch.core.diagnosis.open_incidents import OpenIncidents
from inferwatch.core.diagnosis.quoting import BOILERPLATE
from inferwatch.core.diagnosis.sightings import Sightings
from inferwatch.core.launch.amounts import Amounts
from inferwatch.core.launch.continued_command import ContinuedCommand
from inferwatch.core.launch.current_model import CurrentModel
from inferwatch.core.launch.failed_requests import FailedRequests
from inferwatch.core.launch.lifecycle import Change, Lifecycle, Stage
from inferwatch.core.launch.load_tracker import LoadTracker
from inferwatch.core.launch.model_loads import ModelLoads
from inferwatch.core.launch.progress import Progress
from inferwatch.core.log import client_text
from inferwatch.core.log.client_text import OpenEcho
from inferwatch.core.log.markers import DialectMatcher, Marker
from inferwatch.core.log.moment import Moment
from inferwatch.core.log.parsing import ParsedLine
from inferwatch.core.log.processes import LogProcess, LogProcesses
from inferwatch.core.log.tracebacks import REQUEST_HEADING, TracebackAssembler
from inferwatch.core.matching.patterns import group_names, search
from inferwatch.core.matching.regex import regex
from inferwatch.core.rules.book import RuleBook
from inferwatch.core.snapshot import LAST_LINES, LogLine
from inferwatch.core.stacks.dumps import StackDumps

MAX_SHOWN_CHARACTERS = 2000
MAX_STARTS = 1000
OPENING_LINES = 300  # none of these is skipped, and they are read again once more is known of the log's form
LINES_SINCE_PROGRESS = 64
_NOT_ROUTINE = (
    "fact",
    "other-server",
    "exit-failed",
    "signals-own",
    "harmless-if-serving",
    "relaunch",
    "load-ends",
    "refused",
    "probe-failed",
    "request-error",
    "memory",
    "more-memory",
    "model-file",
    "timing",
    "dump",
)
_SHOWS_PROGRESS = ("phase", "progress", "loaded", "memory", "more-memory", "timing")
_WINDING_DOWN = regex(r"(?i)shut|exit|terminat|kill|clean|stop|clos|abort")
_INTERRUPTED = regex(r"KeyboardInterrupt\b")


class LaunchLog:
    def __init__(
        self, rules: RuleBook, matcher: DialectMatcher, source: str, node: str, relaunched: bool = False
    ) -> None:
        self.rules = rules
        self.matcher = matcher
        self.source, self.node = source, node
        self.relaunched = relaunched
        self.failed_before: LaunchLog | None = None  # the last launch in this log, if it failed
        self.is_garbled = False  # most of the server's lines stand behind text that could not be taken off
        self.processes = LogProcesses(node)
        self.progress = Progress()
        self.loads = ModelLoads()
        self._model = CurrentModel(self.progress)
        self.requests = FailedRequests()
        self.sightings = Sightings()
        self.caught = CaughtErrors()
        self.dumps = StackDumps()
        self._speaker: LogProcess | None = None
        self.is_settled = False  # the server has died, so what its leftovers print is no cause
        self.lifecycle = Lifecycle()
        self.incidents = OpenIncidents()
        self._load_tracker = LoadTracker(self.loads, self._model, self.incidents)
        self.last_lines: deque[LogLine] = deque(maxlen=LAST_LINES)
        # From the last line on that showed the start getting on. Many ranks can each add a remark after it.
        self.since_progress: deque[LogLine] = deque(maxlen=LINES_SINCE_PROGRESS)
        self.first_error: LogLine | None = None
        self.began: Moment | None = None
        self.moment = Moment()
        self.stamped_time: float | None = None  # when the last line with a stamp arrived
        self.echo: OpenEcho | None = None
        self.starts_seen: set[tuple[str, str]] = set()  # label and pattern
        self._labelled = 0, ""
        self._signalled: set[str] = set()  # names of processes
        self._command = ContinuedCommand()
        self._harmless = HarmlessErrors()
        self._tracebacks = TracebackAssembler(rules, self._begin_incident)

    @property
    def amounts(self) -> Amounts:
        return self._model.amounts

    @property
    def is_calm(self) -> bool:
        """True while the server is serving with no open error, so that access-log lines can be skipped."""
        if self.progress.phase != "serving" or self.lifecycle.stage is Stage.STOP_PRESUMED:
            return False
        return self.lifecycle.stopped is not None or not (
            self.incidents.open or self.incidents.is_waiting or self.dumps.dumps
        )

    @property
    def is_over(self) -> bool:
        return self.lifecycle.stopped is not None or self.incidents.failing or self.is_settled

    def can_skip(self, number: int) -> bool:
        """Whether lines that match none of our patterns can be left unread from here on."""
        if self.dumps.is_open(number):
            return False
        return self.echo is None and self._tracebacks.is_idle(number) and not self.incidents.is_watching(number)

    def read(self, line: ParsedLine, markers: list[Marker], number: int, time: float | None) -> None:
        if self.echo and self._is_client_text(self.echo, line, markers, number):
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
        process = self.processes.of(line)
        shown = LogLine(number=number, text=line.message[:MAX_SHOWN_CHARACTERS], source=self.source, node=self.node)
        subject = process if line.about_rank is None else self.processes.of_rank(line.label, line.about_rank)
        if line.message:
            self._show(shown, subject, time)
        if self.is_settled:
            return
        if markers and markers[0].meaning == "echo":
            self.echo = OpenEcho(line, number) if OpenEcho.begins_in(line.message) else None
            return
        if number < OPENING_LINES and self.progress.phase is None and (whole := self._command.read(line.message)):
            self._read_command(whole, process, number)
        if not self._load_tracker.begin_line(line, markers):
            return
        self._speaker = process if line.logger or not process.is_anonymous else self._speaker
        if self.dumps.is_open(number) or (markers and markers[-1].meaning == "dump"):
            self.dumps.read(shown.text.strip(), number, process, self._speaker or process)
        if self.matcher.dialect and not any(marker.meaning == "flags" for marker in markers):
            for hit in self.rules.aside_hits("finding", shown.text.strip(), self.matcher.servers):
                self.sightings.add(hit, number, subject)
        if self.progress.phase != "serving" and line.message:
            for hit in self.rules.aside_hits("caught", shown.text.strip(), self.matcher.servers):
                self.caught.add(hit, shown)
            if any(marker.meaning in _SHOWS_PROGRESS for marker in markers):
                self.since_progress.clear()
            self.since_progress.append(shown)
        if markers:
            self._harmless.note_own_label(line.label)
            for marker in markers:
                self._follow(marker, line, subject, number)
                self._note_amounts(marker, line, subject)
            no_errors = ("flags", "harmless-if-serving") if self.progress.phase == "serving" else ("flags",)
            if any(marker.meaning in no_errors for marker in markers):
                return
        if self.lifecycle.stopped:
            return
        routine = any(marker.meaning not in _NOT_ROUTINE for marker in markers)
        incident = self._tracebacks.read(line, process, shown, self.matcher, routine)
        if incident and incident.chain[-1].messages:
            self._weigh(incident, shown)
        elif self.incidents.open and not incident and _is_ordinary(line, routine):
            self.incidents.note_ordinary_line(process, number)
        self._load_tracker.end_line()

    def markers_of(self, line: ParsedLine) -> list[Marker]:
        markers = self.matcher.markers_in(message) if (message := line.message.strip()) else []
        is_childs = line.child and self.matcher.dialect and self.matcher.dialect.model_loads.has_children
        return self._load_tracker.markers_of_child(line.child, markers) if is_childs else markers

    def peek(self, line: ParsedLine, markers: list[Marker]) -> None:
        """Reads the progress from a line that has no end yet, as a progress bar's latest state has not."""
        for marker in markers:
            if marker.meaning == "progress":
                self.progress.read_loading(marker, line.message.strip(), self.processes.of(line))

    def renumber(self, lines: int) -> None:
        """Keeps the distances between incidents across a rotation. Quoted lines keep the numbers that they had."""
        self._tracebacks.renumber(lines)
        self.incidents.renumber(lines - 1)
        self.echo = None
        for process in self.processes.known.values():
            process.last_number -= lines - 1

    def note_served(self, moment: Moment) -> None:
        self.lifecycle.note_served(moment)
        self._load_tracker.note_answer(moment)
        if self.lifecycle.stage is Stage.RUNNING and self.incidents.note_served():
            self.progress.reach("serving", moment)
            self.dumps.forget()
            self._tracebacks.close_finished()
            self.incidents.end_waits()

    def note_stop(self, change: Change, moment: Moment, number: int | None = None) -> None:
        """Takes a sign of a stop, unless the launch has failed already. `number` is that of the line that shows it."""
        if number is not None:
            self.incidents.note_stop_requested(moment, number)
        if self.lifecycle.stopped:
            self.lifecycle.apply(change, moment)
        elif not self.incidents.failing:
            self.lifecycle.apply(change, moment)
            self.incidents.set_aside()
        elif change == "exiting":
            self.lifecycle.apply("gave-up", moment)

    def _is_client_text(self, echo: OpenEcho, line: ParsedLine, markers: list[Marker], number: int) -> bool:
        if number - echo.number > client_text.MAX_LINES or (markers and markers[0].meaning == "echo"):
            self.echo = None
            return False
        if echo.ends_in(line):
            self.echo = None
            self.incidents.discard_since(echo.number)
            return True
        return echo.holds(line)

    def _read_command(self, whole: str, process: LogProcess, number: int) -> None:
        for marker in self.matcher.markers_in(whole):
            if self.matcher.dialect and "command" in group_names(marker.pattern):
                self.progress.read_facts(marker, whole, number, process, self.matcher.dialect)

    def _is_polling(self, message: str) -> bool:
        """True for what a request such as ours makes it log, which would push all else out of the last lines."""
        pattern = self.matcher.dialect.traffic.own_polling if self.matcher.dialect else ""
        may_be = self.progress.phase == "serving" or "GET" in message
        return bool(pattern) and may_be and search(pattern, message) is not None

    def _note_polled(self) -> None:
        """Uvicorn says that it is ready on standard error, so a log of standard output shows only its answers."""
        dialect, progress = self.matcher.dialect, self.progress
        is_due = progress.phase == "warming-up" and "port" in progress.facts and not self.lifecycle.stopped
        if is_due and dialect and dialect.metrics_prove_ready:
            progress.reach("serving", self.moment)

    def _show(self, shown: LogLine, process: LogProcess, time: float | None) -> None:
        if is_polling := self._is_polling(shown.text):
            self._note_polled()
        for lines in () if is_polling else (self.last_lines, process.last_lines):
            if lines and lines[-1].number == shown.number:  # a progress bar redrawn
                lines.pop()
            lines.append(shown)
        process.last_line_time, process.last_number = time, shown.number

    def _follow(self, marker: Marker, line: ParsedLine, process: LogProcess, number: int) -> None:
        message, stopped, moment = line.message.strip(), self.lifecycle.stopped, self.moment
        match marker.meaning:
            case "start" if not line.dp:
                if not self.starts_seen and self.progress.phase is None:
                    self.began = moment  # what came before was a script's, or another program's
                if len(self.starts_seen) < MAX_STARTS:
                    self.starts_seen.add((line.label, marker.pattern))
            case "fact" | "flags" if self.matcher.dialect:
                if self.matcher.dialect.is_always_a_daemon:
                    self._load_tracker.note_facts(marker)
                self.progress.read_facts(marker, message, number, process, self.matcher.dialect)
            case "phase" if marker.phase and not stopped:
                if self.progress.reach(marker.phase, moment, process):
                    self.incidents.note_advance(process, marker.phase)
                    self.incidents.end_waits()
            case "progress" | "loaded":
                self.progress.reach("loading-weights", moment, process)
                self.progress.read_loading(marker, message, process)
                if marker.meaning == "loaded":
                    self.incidents.note_advance(process, "loading-weights")
            case "ready" if not stopped:
                self.progress.reach("serving", moment)
                self.incidents.note_ready()
                self.dumps.forget()
                self._load_tracker.note_ready(moment)
            case "refused" if self.progress.phase == "serving" and not stopped:
                self.requests.note_status(number, moment, **(search(marker.pattern, message) or {}))
            case "probe-failed" if self.progress.phase == "serving" and not stopped:
                self.requests.note_failed_probe(number, moment)
            case "request-error" if self.progress.phase == "serving" and not stopped:
                groups = search(marker.pattern, message) or {}
                self.requests.note_message(" ".join(groups.values()), number, moment, "also_answered" in groups)
            case "load-begins" | "load-names" | "unload":
                self._load_tracker.follow(marker, message, moment)
            case "serving":
                self.note_served(moment)
            case "signals-own" if len(self._signalled) < MAX_STARTS:
                self._signalled.add((search(marker.pattern, message) or {})["process"])
            case "stop" if not self._was_signalled_by_the_server(process):
                self.incidents.note_engine_answers()
                self.note_stop("requested", moment, number)
            case "stop-from-outside" if not self.incidents.note_cancellation(number):
                self.note_stop("presumed", moment, number)
            case "stop-if-serving" if self.progress.phase == "serving":
                self.note_stop("presumed", moment, number)
            case "exiting":
                if not stopped:
                    self.incidents.note_exiting(number)
                self.note_stop("exiting", moment)
            case "exit-failed" if self.lifecycle.stage is Stage.EXITING_UNASKED:
                self.lifecycle.apply("gave-up", moment)
                self.incidents.restore()
            case "call-failed":
                self._harmless.failed_call = process, line.record_stamp
                self.incidents.note_call_failed(number)
            case "batch":
                self._harmless.batch_done = "100%" in message

    def _was_signalled_by_the_server(self, process: LogProcess) -> bool:
        return process.name in self._signalled or (self.lifecycle.is_exiting and process.is_engine)

    def _note_amounts(self, marker: Marker, line: ParsedLine, process: LogProcess) -> None:
        amounts, meaning = self.amounts, marker.meaning
        if meaning in ("memory", "more-memory", "model-file", "timing"):
            groups = search(marker.pattern, line.message.strip()) or {}
            if meaning == "timing":
                amounts.timings.read(groups, process)
            elif meaning == "model-file":
                amounts.begin_file(groups.get("file", ""))
            else:
                amounts.read_sizes(groups, process, adds=meaning == "more-memory")
        if self.matcher.dialect and self.matcher.dialect.is_always_a_daemon:
            return  # a daemon's phases are over before its first load
        # The line that says "ready" seldom has a stamp, but follows one closely.
        moment = self.moment if line.stamp or self.moment.time is not None or meaning == "ready" else None
        if meaning == "loaded":
            amounts.timings.note_loaded(process, moment)
        elif marker.phase == "loading-weights":
            amounts.timings.note_loading(process, moment)
        amounts.timings.note_phase(self.progress.phase, moment)

    def _begin_incident(self, kind: Kind, process: LogProcess, number: int) -> Incident:
        loading = process.phase == "loading-weights" and process.progress != 1 and self.progress.phase != "serving"
        phase = process.phase if loading and process.is_worker and process.shards else self.progress.phase
        incident = Incident(self.rules, kind, process, number, self.moment, phase, source=self.source)
        incident.amid_loading = loading and phase == "loading-weights"
        self._load_tracker.add(incident)
        return incident

    def _weigh(self, incident: Incident, shown: LogLine) -> None:
        """Decides whether an incident that has just got a message stays open."""
        incidents, weight, rule = self.incidents, incident.weight, incident.rule
        effect = rule and rule.effect
        messages = incident.chain[-1].messages
        if incident.phase == "serving" and len(messages) == len(incident.chain) == 1:
            if messages[0].text.startswith(REQUEST_HEADING):
                self.requests.note_unhandled(shown.number, self.moment)
            elif incident.in_request and not BOILERPLATE.match(messages[0].text):
                self.requests.note_message(messages[0].text, shown.number, self.moment)
        if _INTERRUPTED.match(incident.chain[-1].messages[0].text):
            incidents.discard(
                incident, None if incident.heading and incident.heading.is_fatal_cause else incident.heading
            )
            self.note_stop("presumed", self.moment, shown.number)
        elif rule and effect == "ends-job" and incident.phase == "serving" and not incidents.fails_besides(incident):
            incidents.add_warning(rule.id, incident)  # a job that serves has no other way to end
            incidents.discard(incident)
            self.note_stop("requested", self.moment)
        elif (effect == "cancels-job" and incidents.failing) or self._harmless.include(incident):
            incidents.discard(incident, incident.heading)
        elif weight not in ("noise", "warning") and not incident.was_handled:
            self.first_error = self.first_error or shown
            incidents.note_error()
        else:
            if weight == "warning" and rule:
                incidents.add_warning(rule.id, incident)
            if incident.kind == "line" and weight != "cause" and incidents.open[-1:] == [incident]:
                incidents.discard(incident)


def _is_ordinary(line: ParsedLine, routine: bool) -> bool:
    """Whether the line shows its process going on with its work."""
    is_record = line.level in ("info", "debug") or (line.logger == "dated" and not line.level)
    return (routine or is_record) and not _WINDING_DOWN.search(line.message[:200])
