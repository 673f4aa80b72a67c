"""One thing that went wrong in one process (a traceback, an abort, an error line), and what it amounts to."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from inferwatch.core.diagnosis.moment import Moment
from inferwatch.core.diagnosis.speakers import Speaker
from inferwatch.core.log.parsing import Level
from inferwatch.core.phases import Phase
from inferwatch.core.rules.book import Hit, RuleBook, innermost_frame
from inferwatch.core.rules.rule import Role
from inferwatch.core.snapshot import Category, LogLine

EVIDENCE_HEAD_LINES = 150
EVIDENCE_TAIL_LINES = 450
MAX_LINKS = 12
MAX_FRAMES = 300
MERE_TOPIC = -5  # a guess of this priority counts only during the start: later, any bug can speak of anything
REFUSAL = -6  # and of this one, only for an exception that was raised on purpose

Kind = Literal["line", "exception", "abort", "observation"]
# A rule's role; or an exception that no rule knows; or an error line that no rule knows.
Weight = Role | Literal["unknown", "error-line"]
_ACROSS_A_CHAIN: tuple[Weight, ...] = ("cause", "knock-on", "unknown", "vague", "death", "wrapper", "error-line")
# OpenVINO nests exceptions: each level says only where it was rethrown.
NESTING = re.compile(r"(?:Exception from|failed at) \S{1,300}:\d{1,6}:?$")
_NEEDS_NO_TRACEBACK = re.compile(
    rf"{NESTING.pattern}|ValidationError: \d{{1,3}} validation errors? for \w{{1,40}}Config$"
)
# A bare `TimeoutError` inside a chain, or a child's exit status, says less than what was made of it.
_SAYS_LITTLE = re.compile(r"[^:]{0,200}$|subprocess\.CalledProcessError: |.{0,80} in the TorchScript interpreter")
_RUNS_REQUESTS = re.compile(r" in (?:execute_model|run_batch|run_busy_loop|event_loop\w{0,20}|\w{0,9}server_warmup)$")
_RUNS_THE_MODEL = re.compile(r" in (?:\w{0,30}forward\w{0,30}|call)$")  # inductor names its generated code `call`
_RAISES_ANEW = re.compile(r"raise [\w.]{1,100}\(")
_ALWAYS_DELIBERATE = re.compile(r"(?:Assertion|NotImplemented)Error: ")
_FALLS_BACK = re.compile(r"[Ff]all(?:ing|s)? back to ")


class Said(NamedTuple):
    number: int | None
    text: str
    hits: list[Hit]


@dataclass(slots=True)
class Link:
    """One exception of a chain, or the whole of any other message."""

    stack: list[str] = field(default_factory=list)  # "FILE in FUNCTION", outermost first
    message: list[Said] = field(default_factory=list)
    last_source: str = ""  # of the innermost frame


def _is_deliberate(link: Link) -> bool:
    return bool(_RAISES_ANEW.match(link.last_source) or _ALWAYS_DELIBERATE.match(link.message[0].text))


def _ran_the_model(link: Link) -> bool:
    return any(frame.endswith(" in forward") for frame in link.stack)


def _compiler_only_called(guess: Hit, stack: list[str]) -> bool:
    """A compiled model runs beneath the compiler's frames for as long as it serves."""
    if guess.rule.category != "compile" or not guess.rule.stack:
        return False
    depth = innermost_frame(guess.rule.stack, stack) or 0
    return any(_RUNS_THE_MODEL.search(frame) for frame in stack[len(stack) - depth :])


class Finding(NamedTuple):
    weight: Weight
    hit: Hit | None  # for an unknown exception, the rule that gives the likeliest category
    said: Said
    link: Link


@dataclass(slots=True, eq=False)
class Incident:
    rules: RuleBook
    kind: Kind
    speaker: Speaker
    number: int  # of its first line
    moment: Moment
    phase: Phase | None
    level: Level = ""
    source: str = ""
    links: list[Link] = field(default_factory=lambda: [Link()])
    evidence: list[LogLine] = field(default_factory=list)
    about_rank: int | None = None
    heading: Incident | None = None  # the line that announced this traceback, when it was an error itself
    traced: bool = False  # it came with a traceback, or part of one
    aside: bool = False  # in a thread, a destructor or a callback: the process lives on
    ends_process: bool = False  # nothing caught it, or only the main loop did
    in_request: bool = False
    amid_loading: bool = False  # its process had begun to load the weights, and not finished
    went_on: int = 0  # ordinary lines that its process printed soon after
    due: float = 0  # it does not alert before this time
    _finding: Finding | None = None

    def add_evidence(self, line: LogLine) -> None:
        if len(self.evidence) >= EVIDENCE_HEAD_LINES + EVIDENCE_TAIL_LINES:
            del self.evidence[EVIDENCE_HEAD_LINES]
        self.evidence.append(line)

    def add_frame(self, frame: str) -> None:
        stack = self.links[-1].stack
        if len(stack) >= MAX_FRAMES:
            del stack[MAX_FRAMES // 2]
        stack.append(frame)
        self.links[-1].last_source = ""

    def add_link(self) -> None:
        if len(self.links) >= MAX_LINKS:
            del self.links[-1]
        self.links.append(Link())

    def say(self, said: Said) -> None:
        self.links[-1].message.append(said)
        self._finding = None

    @property
    def stack(self) -> list[str]:
        """Of the whole chain, ending where the finding was raised."""
        own = self.finding.link
        return [frame for link in reversed(self.links) if link is not own for frame in link.stack] + own.stack

    @property
    def finding(self) -> Finding:
        if self._finding is None:
            self._finding = self._find()
        return self._finding

    @property
    def weight(self) -> Weight:
        return self.finding.weight

    @property
    def category(self) -> Category | None:
        hit = self.finding.hit
        return hit.rule.category if hit else None

    @property
    def hits(self) -> list[Hit]:
        return [hit for link in self.links for said in link.message for hit in said.hits]

    @property
    def quiet(self) -> bool:
        """Logged below the level of an error, by code that went on. Some servers log their failures so, though."""
        if self.level in ("", "error"):
            return False
        trusted = any(hit.rule.servers or hit.rule.id in self.rules.users_ids for hit in self.hits)
        return self.kind != "line" or not trusted or _FALLS_BACK.search(self.finding.said.text) is not None

    @property
    def proves(self) -> bool:
        """The server itself says that it has given up, or lost a process."""
        if self.quiet or self.weight in ("noise", "warning"):
            return False
        return any(hit.rule.role == "wrapper" or (hit.rule.role == "death" and hit.rule.fatal) for hit in self.hits)

    @property
    def is_fatal_cause(self) -> bool:
        weight, hit, _, _ = self.finding
        return weight == "cause" and hit is not None and hit.rule.fatal

    @property
    def certain(self) -> bool:
        """Enough for an alert at once."""
        if self.proves:
            return True
        weight, hit, _, _ = self.finding
        announced = self.heading is not None and self.heading.proves
        # The front end's own loop can die too, and then the server shuts down in the words of an orderly stop.
        one_request = self.in_request and not (announced and weight in ("cause", "unknown"))
        if self.quiet or self.aside or one_request or weight in ("noise", "warning", "error-line"):
            return False
        if self.kind == "line" and self.went_on >= 2 and self.speaker.is_worker and self.category == "gpu-memory":
            return False  # it caught the error, and does without the memory
        if announced or self.kind == "abort" or (hit and hit.rule.fatal):
            return True
        # An unmarked traceback may be a helper's, and then the server goes on talking.
        return self.ends_process and not (self.speaker.is_anonymous and self.went_on >= 3)

    @property
    def alerts(self) -> bool:
        """Certain, or a raw exception that is so far the last word of its process."""
        if self.certain:
            return True
        if self.kind != "exception" or self.went_on or self.quiet or self.aside or self.in_request:
            return False
        traced = self.traced or any(_NEEDS_NO_TRACEBACK.search(said.text) for said in self.links[0].message[:1])
        if self.weight not in (("cause", "unknown", "vague", "knock-on") if traced else ("cause", "vague")):
            return False
        return not self.level and (self.phase != "serving" or self.speaker.is_worker or self.speaker.is_engine)

    def _find(self) -> Finding:
        found = [self._find_in(link) for link in self.links if link.message]
        if not found:  # the log ends in mid-traceback
            return Finding("noise", None, Said(self.number, "", []), self.links[0])
        if found[-1].weight in ("noise", "warning"):
            return found[-1]
        found = [one for one in found if one.weight in _ACROSS_A_CHAIN]
        found = [one for one in found if one.weight != "unknown" or not _SAYS_LITTLE.match(one.said.text)] or found
        best = min(found, key=lambda one: _ACROSS_A_CHAIN.index(one.weight))
        if best.weight == "unknown":
            best = best._replace(hit=self._likeliest_in_chain(best, found))
        better = (one for one in found if one.hit and best.hit and best.hit.rule.id in one.hit.rule.overrides)
        return next(better, best)

    def _likeliest_in_chain(self, best: Finding, found: list[Finding]) -> Hit | None:
        """What an unknown exception was turned into ("Capture cuda graph failed") tells its kind."""
        if best.hit and best.hit.rule.category != "crash":
            return best.hit
        telling = (one.hit for one in found if one.weight in ("unknown", "vague"))
        return next((hit for hit in telling if hit and hit.rule.category != "crash"), best.hit)

    def _find_in(self, link: Link) -> Finding:
        headline = link.message[0]
        ruled = [
            (hit, said)
            for said in link.message
            for hit in said.hits
            if hit.rule.role != "fallback" and (said is headline or hit.rule.role not in ("noise", "warning"))
        ]
        nested = NESTING.search(headline.text) is not None and len(link.message) > 1
        if ruled:
            hit, said = min(ruled, key=lambda pair: self.rules.precedence(pair[0].rule))
            if hit.rule.role != "wrapper" or not (nested or self._is_raised_before(said, link)):
                return Finding(hit.rule.role, hit, said, link)
        if self.kind == "line" and not nested:
            return Finding("error-line", None, headline, link)
        if self.kind == "abort" and len(link.message) == 1 and not headline.text.startswith("panic: "):
            return Finding("death", self.rules.by_id("aborted"), headline, link)
        said = (
            next((one for one in link.message if not NESTING.search(one.text)), link.message[-1])
            if nested
            else headline
        )
        return Finding("unknown", self._likeliest(link), link.message[-1] if self.kind == "abort" else said, link)

    def _is_raised_before(self, said: Said, link: Link) -> bool:
        return self.kind != "line" and said is not link.message[0] and not link.message[0].text.endswith(":")

    def _likeliest(self, link: Link) -> Hit:
        """By the exception's type and words, or else by the code nearest to where it was raised, or the phase."""

        def distance(hit: Hit) -> tuple[int, int]:
            depth = innermost_frame(hit.rule.stack, link.stack) if hit.rule.stack else None
            return -hit.rule.priority, depth or 0

        guesses = [hit for said in link.message for hit in said.hits if hit.rule.role == "fallback"]
        guesses = [hit for hit in guesses if not _compiler_only_called(hit, link.stack)]
        if not _is_deliberate(link):
            guesses = [hit for hit in guesses if hit.rule.priority > REFUSAL]
        telling = any(hit.rule.priority > REFUSAL for hit in guesses)
        if self.phase == "serving" or any(_RUNS_REQUESTS.search(frame) for frame in link.stack):
            guesses = [hit for hit in guesses if hit.rule.priority > MERE_TOPIC]
        elif self.amid_loading and self.kind == "exception" and not telling and not _ran_the_model(link):
            return self.rules.by_id("failed-in-model-files")
        return min(guesses, key=distance, default=self.rules.by_id("unknown-exception"))
