"""The stories of a launch's logs, and what was seen from outside, weighed into one view."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from inferwatch.core.diagnosis.advice import Circumstances
from inferwatch.core.diagnosis.explanation import explain, rule_of, warn
from inferwatch.core.diagnosis.incident import Incident
from inferwatch.core.diagnosis.moment import Moment, process_start, seconds_between
from inferwatch.core.diagnosis.origin import Inquiry, Origin
from inferwatch.core.diagnosis.panes import device_panes, rank_panes
from inferwatch.core.diagnosis.speakers import Numbering, whole_number
from inferwatch.core.diagnosis.story import Story
from inferwatch.core.dialects.dialect import Dialect
from inferwatch.core.phases import PHASE_ORDER, Phase
from inferwatch.core.rules.book import RuleBook
from inferwatch.core.snapshot import Notice, PhaseSpan, RankView, ServerView, State
from inferwatch.core.text import format_bytes, one_line

DOUBT_SECONDS = 3.0  # live, an exception that may have been handled gets this long to be outlived
RESTART_SECONDS = 120  # a launch so soon after a failure is likely a supervisor's, with nothing changed
_ONLY_WITH_MODELS = ("gpu-memory", "kv-cache", "gpu-fault", "driver", "collective", "hang")
_MODEL_CODE = re.compile(r"[/\\](?:torch|transformers|triton|flashinfer|safetensors|huggingface_hub)[/\\]")
_LOCAL_HOSTS = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "[::1]", "[::]": "[::1]"}


@dataclass
class Outside:
    """What is known of a launch besides its logs."""

    flags: Mapping[str, str] = field(default_factory=dict)
    started: float | None = None
    ready: float | None = None
    stop_requested: float | None = None
    ended: float | None = None
    ended_well: bool = False
    watched: bool = False  # the user named this process, so whatever ends it matters
    incidents: list[Incident] = field(default_factory=list)


class Verdict:
    def __init__(self, rules: RuleBook, stories: Sequence[Story], outside: Outside, now: float) -> None:
        self._rules, self._stories, self._outside, self._now = rules, stories, outside, now
        self.dialect = self._dialect()
        self._flags = {name: value for story in reversed(stories) for name, value in story.progress.flags.items()}
        self._flags |= outside.flags
        self._facts = {name: value for story in reversed(stories) for name, value in story.progress.facts.items()}
        self._speakers = [speaker for story in stories for speaker in story.speakers.known.values()]
        known = {**self._facts, **({"arguments": "given"} if outside.flags else {})}
        self._numbering = Numbering(self.dialect, self._flags, known, self._speakers)
        self._began: dict[Phase, Moment] = {}
        for story in stories:
            self._began = {**story.progress.began, **self._began}
        if outside.ready is not None:
            self._began.setdefault("serving", Moment(time=outside.ready))
        self._phase = max(self._began, key=PHASE_ORDER.__getitem__, default=None)
        self._stopped = next((story.stopped for story in stories if story.stopped), None)
        self.expires: float | None = None  # when time alone may change the verdict
        self._incidents = self._counted_incidents()
        self._origin = self._find_origin()
        self._view = self._describe()

    def view(self, now: float, anchor: Moment | None, growing: bool) -> ServerView:
        """With its durations, which run on until the launch has ended."""
        last = next((story.moment for story in self._stories if story.began), Moment())
        end = self._end() or (Moment(last.stamp, now) if growing and (anchor or last.time or not last.stamp) else last)
        ordered = sorted(self._began.items(), key=lambda item: PHASE_ORDER[item[0]])
        start = next((story.began for story in self._stories if story.began), None)
        if self._outside.started is not None and not any(story.relaunched for story in self._stories):
            start = process_start(start or Moment(), self._outside.started)
        if ordered and start and start.time and ordered[0][0] == "configuring":
            ordered[0] = ("configuring", start)
        ends = [*(moment for _, moment in ordered[1:]), end]
        ready = self._began.get("serving")
        seen_starting = len(ordered) > 1 and ordered[0][0] == "configuring"

        def since_start(moment: Moment) -> float | None:
            return start and seconds_between(start, moment, anchor)

        return replace(
            self._view,
            phases=tuple(
                PhaseSpan(phase=phase, seconds=seconds_between(began, until, anchor))
                for (phase, began), until in zip(ordered, ends, strict=False)
            ),
            elapsed_seconds=since_start(end),
            ready_seconds=since_start(ready) if ready and seen_starting else None,
        )

    def _end(self) -> Moment | None:
        if self._origin:
            return self._origin.incident.moment
        return self._stopped or (None if self._outside.ended is None else Moment(time=self._outside.ended))

    def _dialect(self) -> Dialect | None:
        spoken = [story.vocabulary.dialect for story in self._stories if story.vocabulary.dialect]
        return next((one for one in spoken if not any(one.name in other.embeds for other in spoken)), None)

    def _counted_incidents(self) -> list[Incident]:
        logged = [incident for story in self._stories for incident in story.ledger.counted()]
        if len(self._stories) > 1:
            logged = [incident for incident in logged if not self._outlived_elsewhere(incident)]
            if all(incident.moment.time for incident in logged):
                logged.sort(key=lambda incident: incident.moment.time or 0)
            elif all(incident.moment.stamp_seconds for incident in logged):
                logged.sort(key=lambda incident: incident.moment.stamp_seconds or 0)
        asked = self._stopped or self._outside.stop_requested is not None
        if asked and not any(incident.alerts for incident in logged):
            return []
        seen = self._outside.incidents
        # The kernel's word that it killed a process outranks what the others made of it.
        first = [one for one in seen if one.weight == "cause" and rule_of(one, self._rules).category == "host-resource"]
        return [*first, *logged, *(one for one in seen if one not in first)]

    def _outlived_elsewhere(self, incident: Incident) -> bool:
        """Only one node logs that the launch is ready, or was asked to stop."""
        others = [story for story in self._stories if incident not in story.ledger.incidents]
        if incident.weight in ("knock-on", "death", "wrapper") and any(story.stopped for story in others):
            return True
        serving = (story.progress.began.get("serving") for story in others if story.is_calm)
        return not incident.proves and any(ready and seconds_between(incident.moment, ready) for ready in serving)

    def _find_origin(self) -> Origin | None:
        alerting = [incident for incident in self._incidents if incident.alerts]
        if not alerting:
            return None
        doubts = [
            max(one.due, (one.moment.time or 0) + DOUBT_SECONDS if self._in_doubt(one) else 0) for one in alerting
        ]
        if min(doubts) > self._now and any(one.moment.time is not None for one in alerting):
            self.expires = min(doubts)
            return None
        origin = Inquiry(self._incidents, self._numbering, self._speakers).origin()
        return origin if origin and (self.dialect or self._outside.watched or self._is_about_a_model(origin)) else None

    def _in_doubt(self, incident: Incident) -> bool:
        """A worker reports a call that it outlives in the words of its death; the engine then says which it was."""
        if not incident.certain:
            return True
        takes_calls = self.dialect is not None and self.dialect.call_failed is not None and incident.phase == "serving"
        caught = incident.level == "error" and not incident.ends_process and incident.weight != "death"
        fatal = (hit := incident.finding.hit) is not None and hit.rule.fatal
        return takes_calls and incident.speaker.is_worker and caught and not fatal

    def _is_about_a_model(self, origin: Origin) -> bool:
        """Any program can raise an exception or be killed: in a log of no known server, that is not our business."""
        rule = rule_of(origin.incident, self._rules)
        if rule.id in (*self._rules.users_ids, "server-command-missing") or (
            rule.fatal and rule.category in _ONLY_WITH_MODELS
        ):
            return True
        return origin.incident.speaker.is_worker or any(_MODEL_CODE.search(frame) for frame in origin.incident.stack)

    def _state(self) -> State:
        outside = self._outside
        if self._origin:
            return "failed"
        if self._stopped and (self.dialect or outside.watched):
            return "stopped"
        if outside.ended is not None and self.expires is None:
            return "stopped" if outside.ended_well or outside.stop_requested is not None else "unknown"
        if self._phase == "serving":
            return "ready"
        return "starting" if self.dialect or outside.watched else "unknown"

    def _url(self) -> str | None:
        port = whole_number(self._facts.get("port") or self._flags.get("port"))
        if port is None or not 0 < port < 65536:
            return None
        host = self._facts.get("host") or self._flags.get("host") or ""
        host = "" if host == "None" else host
        return f"http://{_LOCAL_HOSTS.get(host, host)}:{port}" if re.fullmatch(r"[\w.:\[\]-]{0,253}", host) else None

    def _circumstances(self, model: str | None, ranks: Sequence[RankView]) -> Circumstances:
        weights = max((rank.weights_bytes or 0 for rank in ranks), default=0)
        known = {"model": model, "workers": self._numbering.workers, "weights": weights and format_bytes(weights)}
        facts = self._facts | {name: str(value) for name, value in known.items() if value}
        return Circumstances(self.dialect.name if self.dialect else None, self._phase, self._flags, facts)

    def _warnings(self, launch: Circumstances) -> list[Notice]:
        noted = [(incident, False) for story in self._stories for incident in story.warnings.values()]
        if not self._origin:
            noted += [(story.ledger.survived, True) for story in self._stories if story.ledger.survived]
        logged = [
            warn(one, self._rules, launch, self._numbering.rank_of(one.speaker), survived) for one, survived in noted
        ]
        return [*self._restart_notice(), *logged]

    def _restart_notice(self) -> list[Notice]:
        """The log of a server in a crash loop mostly ends in the next start, which has not failed yet."""
        story = next((one for one in self._stories if one.failed_before), None)
        if self._state() != "starting" or not (story and story.failed_before and story.began):
            return []
        earlier = Verdict(self._rules, [story.failed_before], Outside(), math.inf)
        cause, ended = earlier._view.cause, earlier._end()
        seconds = ended and seconds_between(Moment(ended.stamp), Moment(story.began.stamp))
        if cause is None or seconds is None or seconds > RESTART_SECONDS:
            return []
        title = f"Restarted after a failure: {cause.title}"
        return [Notice(rule="restarted", title=title, line=cause.line, advice=cause.advice, evidence=(cause.text,))]

    def _describe(self) -> ServerView:
        stories, origin, workers = self._stories, self._origin, self._numbering.workers
        devices = {name: size for story in stories for name, size in story.progress.devices.items()}
        ranks: tuple[RankView, ...] = ()
        if devices and workers is None:
            ranks = device_panes(devices, self._speakers, self._phase)
        elif self.dialect or origin or self._outside.watched:
            ranks = rank_panes(self._speakers, self._numbering, self._phase, origin)
        model = self._facts.get("model") or self._flags.get("model")
        launch = self._circumstances(model, ranks)
        cause = explain(origin, self._rules, launch, workers, several_logs=len(stories) > 1) if origin else None
        state = self._state()
        gave_up = any(
            one.proves or one.ends_process for one in self._incidents if one.alerts and not one.speaker.is_worker
        )
        spoken_last = max(stories, key=lambda story: story.moment.time or 0, default=None)
        return ServerView(
            kind=self.dialect.name if self.dialect else None,
            version=self._facts.get("version"),
            model=model and one_line(model, 300),
            flags=self._flags,
            facts=self._facts,
            state=state,
            phase=(cause and cause.phase) or self._phase,
            workers=workers if ranks else None,
            ranks=ranks,
            cause=cause,
            settled=state == "stopped" or (state == "failed" and (gave_up or self._outside.ended is not None)),
            first_error=next((one.evidence[0] for one in self._incidents if one.alerts and one.number and origin), None)
            or next((story.first_error for story in stories if story.first_error), None),
            last_lines=tuple(spoken_last.last_lines) if spoken_last else (),
            last_line_time=spoken_last.moment.time if spoken_last else None,
            warnings=tuple(self._warnings(launch)) if state != "unknown" else (),
            url=self._url(),
        )
