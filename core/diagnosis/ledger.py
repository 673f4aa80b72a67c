"""The incidents that still count. What the server does next decides: one that it outlives is struck off."""

from __future__ import annotations

from collections import deque

from inferwatch.core.diagnosis.incident import Incident
from inferwatch.core.diagnosis.moment import Moment, seconds_between
from inferwatch.core.diagnosis.speakers import Speaker
from inferwatch.core.phases import PHASE_ORDER, Phase

MAX_INCIDENTS = 400
WATCHED_LINES = 200  # for so long after an incident we note whether its process goes on
REVIVABLE_LINES = 2000
# Streamed answers are logged as 200 when they start, and throughput is an average: both can trail a crash.
SERVED_TO_DOUBT_PROOF = 3
SIGNAL_RACE_SECONDS = 2
SIGNAL_RACE_LINES = 60


class Ledger:
    def __init__(self) -> None:
        self.incidents: list[Incident] = []
        self.struck: deque[Incident] = deque(maxlen=40)  # in case the server dies of one after all
        self.survived: Incident | None = None  # the last alert that was withdrawn
        self._served = 0
        self._call_failed_at = 0

    def add(self, incident: Incident) -> None:
        if len(self.incidents) >= MAX_INCIDENTS:
            self._make_room()
        self.incidents.append(incident)

    def _make_room(self) -> None:
        """The first that matter, of each process and kind, and the latest."""
        earlier, latest = self.incidents[: -MAX_INCIDENTS // 8], self.incidents[-MAX_INCIDENTS // 8 :]
        kept: dict[object, Incident] = {}
        for incident in earlier:
            if incident.alerts:
                hit = incident.finding.hit
                kept.setdefault((incident.speaker, hit and hit.rule.id), incident)
        self.incidents = [*list(kept.values())[: MAX_INCIDENTS // 2], *latest]

    @property
    def failing(self) -> bool:
        return any(incident.alerts for incident in self.incidents)

    @property
    def proved(self) -> bool:
        return any(incident.proves for incident in self.incidents)

    @property
    def main_process_ended(self) -> bool:
        """Its last traceback says that it gave up. A worker's comes while others may still be starting."""
        return any(
            one.ends_process and one.proves and not (one.speaker.is_worker or one.speaker.is_engine)
            for one in self.incidents
        )

    def is_watching(self, number: int) -> bool:
        return bool(self.incidents) and number - self.incidents[-1].number <= WATCHED_LINES

    def note_ordinary_line(self, speaker: Speaker, number: int) -> None:
        for incident in reversed(self.incidents):
            if number - incident.number > WATCHED_LINES:
                break
            if incident.speaker is speaker or incident.speaker.is_anonymous:
                incident.went_on += 1

    def note_advance(self, speaker: Speaker, phase: Phase) -> None:
        """Other ranks may well go on for a while after one has failed, so its own progress is what clears a worker."""
        if self.proved:
            return

        def outlived(incident: Incident) -> bool:
            if incident.speaker is speaker and not speaker.is_anonymous:
                return True
            steps = PHASE_ORDER[phase] - PHASE_ORDER[incident.phase]
            return steps > 0 and not (incident.certain and (incident.speaker.is_worker or incident.weight == "cause"))

        self._strike([incident for incident in self.incidents if outlived(incident)])

    def note_error(self) -> None:
        self._served = 0

    def note_served(self) -> bool:
        """True once nothing counts any more."""
        self._served += 1
        lasting = any(one.proves or (one.certain and one.category == "gpu-fault") for one in self.incidents)
        if self.incidents and (self._served >= SERVED_TO_DOUBT_PROOF or not lasting):
            self._strike(self.incidents)
        return not self.incidents

    def note_ready(self) -> None:
        self._strike(self.incidents)
        self.struck.clear()

    def note_call_failed(self, number: int) -> None:
        """The workers report their part of the call first, in the words that they use when they die."""
        self._call_failed_at = number
        recent = [one for one in self.incidents if one.speaker.is_worker and number - one.number <= REVIVABLE_LINES]
        if not any(incident.is_fatal_cause for incident in recent):
            self._strike(recent)

    def note_engine_answers(self) -> None:
        """It has taken a request to stop, so it outlived its failed calls, however grave their errors."""
        last = max((one.number for one in self.incidents if one.alerts), default=0)
        if self._call_failed_at and last <= self._call_failed_at + 1:
            self._strike(self.incidents)

    def note_exiting(self, number: int) -> None:
        """Answers that were under way seemed to show that the engine lives, and now the server exits after all."""
        if any(one.proves and one.speaker.is_engine and number - one.number <= WATCHED_LINES for one in self.struck):
            near = [one for one in self.struck if number - one.number <= REVIVABLE_LINES]
            self.incidents = sorted([*near, *self.incidents], key=lambda incident: incident.number)
            self.struck.clear()

    def note_stop_requested(self, moment: Moment, number: int) -> None:
        """A signal to the process group reaches workers first: their ends can be logged just before the request."""

        def is_part_of_it(incident: Incident) -> bool:
            seconds = seconds_between(Moment(incident.moment.stamp), Moment(moment.stamp))
            if number - incident.number > SIGNAL_RACE_LINES or (seconds or 0) > SIGNAL_RACE_SECONDS:
                return False
            hit = incident.finding.hit
            if incident.weight == "death":
                return hit is not None and hit.groups.get("signal", "15").lstrip("-") in ("15", "2")
            return incident.weight == "knock-on" or (incident.weight == "wrapper" and incident.kind == "line")

        if all(is_part_of_it(incident) for incident in self.incidents if incident.alerts):
            self.incidents = []

    def _strike(self, incidents: list[Incident]) -> None:
        for incident in incidents:
            if incident.certain and incident.weight == "cause":
                self.survived = incident
            if incident.alerts or (incident.phase == "serving" and incident.weight == "cause" and not incident.quiet):
                self.struck.append(incident)
        gone = set(incidents)
        self.incidents = [incident for incident in self.incidents if incident not in gone]

    def counted(self) -> list[Incident]:
        """With those struck off a moment too early, when the server then gave up and named no other reason."""
        alerting = [incident for incident in self.incidents if incident.alerts]
        reasons = (one for one in alerting if one.weight in ("cause", "unknown") and one.category != "hang")
        if not alerting or any(reasons):
            return self.incidents
        revived = [one for one in self.struck if alerting[0].number - one.number <= REVIVABLE_LINES]
        return sorted([*revived, *self.incidents], key=lambda incident: incident.number)
