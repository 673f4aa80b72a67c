"""One thing that went wrong in one process (a traceback, an abort, an error line), and whether it alerts."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from inferwatch.core.diagnosis.assessment import RETHROWN, Assessment, ChainedException, Message, Weight, assess
from inferwatch.core.launch.model_loads import Load
from inferwatch.core.launch.phases import Phase
from inferwatch.core.log.moment import Moment
from inferwatch.core.log.parsing import Level
from inferwatch.core.log.processes import LogProcess
from inferwatch.core.matching.regex import regex
from inferwatch.core.rules.book import Hit, RuleBook
from inferwatch.core.rules.rule import Rule
from inferwatch.core.snapshot import Category, LogLine

EVIDENCE_HEAD_LINES = 150
EVIDENCE_TAIL_LINES = 450
MAX_CHAINED = 12
MAX_FRAMES = 300

Kind = Literal["line", "exception", "abort", "observation"]
_NEEDS_NO_TRACEBACK = regex(rf"{RETHROWN.pattern}|ValidationError: \d{{1,3}} validation errors? for \w{{1,40}}Config$")
_RAY_TASK = regex(r"RayTaskError|\bray::")
_FALLS_BACK = regex(r"[Ff]all(?:ing|s)? back to ")


@dataclass(slots=True, eq=False)
class Incident:
    rules: RuleBook
    kind: Kind
    process: LogProcess
    number: int  # of its first line
    moment: Moment
    phase: Phase | None
    level: Level = ""
    record_stamp: str = ""  # all lines of one record have the same
    source: str = ""
    chain: list[ChainedException] = field(default_factory=lambda: [ChainedException()])
    evidence: list[LogLine] = field(default_factory=list)
    above: tuple[LogLine, ...] = ()  # the unprefixed lines right before an abort or a death: a library's own
    about_rank: int | None = None
    heading: Incident | None = None  # the line that announced this traceback, when it was an error itself
    load: Load | None = None  # the load of a model during which it came, in a daemon
    traced: bool = False  # it came with a traceback, or part of one
    aside: bool = False  # in a thread, a destructor or a callback: the process lives on
    ends_process: bool = False  # nothing caught it, or only the main loop did
    in_request: bool = False
    amid_loading: bool = False  # its process had begun to load the weights, and not finished
    went_on: int = 0  # ordinary lines that its process printed soon after
    due: float = 0  # it does not alert before this time
    _assessment: Assessment | None = None

    def add_evidence(self, line: LogLine) -> None:
        if len(self.evidence) >= EVIDENCE_HEAD_LINES + EVIDENCE_TAIL_LINES:
            del self.evidence[EVIDENCE_HEAD_LINES]
        self.evidence.append(line)

    def add_frame(self, frame: str) -> None:
        stack = self.chain[-1].stack
        if len(stack) >= MAX_FRAMES:
            del stack[MAX_FRAMES // 2]
        stack.append(frame)
        self.chain[-1].last_source = ""

    def add_exception(self) -> None:
        if len(self.chain) >= MAX_CHAINED:
            del self.chain[-1]
        self.chain.append(ChainedException())

    def add_message(self, message: Message) -> None:
        self.chain[-1].messages.append(message)
        self._assessment = None

    @property
    def raising_stack(self) -> list[str]:
        """The frames of the exception that matters most. Ray raises a task's error anew, and adds the task's frames."""
        own = self.assessment.exception
        if not any(_RAY_TASK.search(message.text) for message in own.messages):
            return own.stack
        return next((one.stack for one in reversed(self.chain) if one.stack), [])

    @property
    def last_words(self) -> str:
        """What native code printed just before it ended the process without giving a reason."""
        has_reason = self.weight != "death" or "after throwing" in self.assessment.message.text
        return self.above[-1].text.strip() if self.above and not has_reason else ""

    @property
    def stack(self) -> list[str]:
        """The frames of the whole chain, ending with those of the exception that matters most."""
        own = self.raising_stack
        return [frame for one in reversed(self.chain) if one.stack is not own for frame in one.stack] + own

    @property
    def assessment(self) -> Assessment:
        if self._assessment is None:
            self._assessment = assess(self)
        return self._assessment

    @property
    def weight(self) -> Weight:
        return self.assessment.weight

    @property
    def rule(self) -> Rule | None:
        return hit.rule if (hit := self.assessment.hit) else None

    @property
    def category(self) -> Category | None:
        return self.rule.category if self.rule else None

    @property
    def hits(self) -> list[Hit]:
        return [hit for exception in self.chain for message in exception.messages for hit in message.hits]

    @property
    def was_handled(self) -> bool:
        """True when logged below the level of an error, unless a server's own rule knows it as a failure."""
        if self.level in ("", "error"):
            return False
        trusted = any(hit.rule.servers or hit.rule.id in self.rules.users_ids for hit in self.hits)
        return self.kind != "line" or not trusted or _FALLS_BACK.search(self.assessment.message.text) is not None

    @property
    def shows_giving_up(self) -> bool:
        """True when the server itself says that it has given up, or lost a process."""
        if self.was_handled or self.weight in ("noise", "warning"):
            return False
        return any(hit.rule.role == "wrapper" or (hit.rule.role == "death" and hit.rule.fatal) for hit in self.hits)

    @property
    def is_fatal_cause(self) -> bool:
        weight, hit, _, _ = self.assessment
        return weight == "cause" and hit is not None and hit.rule.fatal

    @property
    def alerts_at_once(self) -> bool:
        """True when this is enough for an alert, with no time given for the server to outlive it."""
        if self.shows_giving_up:
            return True
        weight, hit, _, _ = self.assessment
        announced = self.heading is not None and self.heading.shows_giving_up
        # The front end's own loop can die too, and then the server shuts down in the words of an orderly stop.
        one_request = self.in_request and not (announced and weight in ("cause", "unknown"))
        if self.was_handled or self.aside or one_request or weight in ("noise", "warning", "error-line"):
            return False
        if self.kind == "line" and self.went_on >= 2 and self.process.is_worker and self.category == "gpu-memory":
            return False  # it caught the error, and does without the memory
        if announced or self.kind == "abort" or (hit and hit.rule.fatal):
            return True
        # An unmarked traceback may be a helper's, and then the server goes on talking.
        return self.ends_process and not (self.process.is_anonymous and self.went_on >= 3)

    @property
    def alerts(self) -> bool:
        """True as `alerts_at_once` is, and also for a raw exception that is so far the last word of its process."""
        if self.alerts_at_once:
            return True
        if self.kind != "exception" or self.went_on or self.was_handled or self.aside or self.in_request:
            return False
        traced = self.traced or any(_NEEDS_NO_TRACEBACK.search(message.text) for message in self.chain[0].messages[:1])
        if self.weight not in (("cause", "unknown", "vague", "knock-on") if traced else ("cause", "vague")):
            return False
        return not self.level and (self.phase != "serving" or self.process.is_worker or self.process.is_engine)
