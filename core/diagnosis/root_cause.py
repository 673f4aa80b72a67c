"""Chooses the incident where a failure began, and the rank that it belongs to.

The rank that prints first, or that the engine blames, is often a victim, and the last error is nearly always a
wrapper. So a line that gives a reason outranks an earlier one that reports a death or a vague error; those outrank a
knock-on error, and that a wrapper.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec import Struct, field

from inferwatch.core.diagnosis.incident import Incident
from inferwatch.core.diagnosis.signal_names import signal_name
from inferwatch.core.launch.flags import whole_number
from inferwatch.core.launch.rank_numbers import RankNumbers
from inferwatch.core.log import frames
from inferwatch.core.log.processes import LogProcess
from inferwatch.core.matching.regex import regex
from inferwatch.core.snapshot import Blame, Stacks

NEARBY_LINES = 400  # an error that alerted nobody explains a death only from this near
LEAD_LINES = 5
_STALLS_THE_OTHERS = ("gpu-fault", "gpu-memory")  # as a rank's last words, these explain a watchdog
_GROUP_RANK = regex(r"\[(?:PG [^\]]{1,80} )?Rank (\d{1,4})\] ")
_FIGURES = regex(r"0x[0-9a-f]{1,16}|\d{1,20}")


class RootCause(Struct):
    incident: Incident
    rank: int | None
    run: list[Incident]  # itself, and for a bare line the error lines of its process right above and below
    lead: Incident | None = None  # an earlier message that belongs in the quote
    blame: dict[int, Blame] = field(default_factory=dict)
    own: dict[int, Incident] = field(default_factory=dict)  # each rank's most telling incident
    stacks: Stacks | None = None  # of a hang, from the log


def _first(incidents: Iterable[Incident]) -> Incident | None:
    return next(iter(incidents), None)


def _rule_id(incident: Incident) -> str | None:
    return incident.rule.id if incident.rule else None


def _is_abort(incident: Incident) -> bool:
    hit = incident.assessment.hit
    return hit is not None and (
        hit.rule.used_for == "SIGABRT" or signal_name(hit.groups.get("signal", "")) == "SIGABRT"
    )


def _alike(one: Incident, other: Incident) -> bool:
    if one.weight != other.weight or _rule_id(one) != _rule_id(other):
        return False
    words = {_FIGURES.sub("", incident.assessment.message.text[:200]) for incident in (one, other)}
    return one.weight not in ("unknown", "error-line") or len(words) == 1


def _shows_the_same_fault(later: Incident, unmarked: Incident) -> bool:
    return later.weight in ("cause", "vague") and later.category == unmarked.category != "collective"


def _is_beside_the_point(incident: Incident) -> bool:
    """True for a thread's error, unless the device has faulted: that is lost to every thread of the process."""
    return incident.aside and (incident.category != "gpu-fault" or incident.went_on > 0)


class RootCauseSelector:
    def __init__(self, incidents: Sequence[Incident], numbers: RankNumbers, processes: Sequence[LogProcess]) -> None:
        """`incidents` are in the order in which they happened."""
        self._numbers = numbers
        self._processes = processes
        self._all = [one for one in incidents if one.weight not in ("noise", "warning")]
        self._ranks = {incident: self._rank_of(incident) for incident in self._all}
        self._place = {incident: place for place, incident in enumerate(self._all)}
        self._alerting = [one for one in self._all if one.alerts]
        self._others = [one for one in self._all if not one.alerts and self._is_near(one)]

    def select(self) -> RootCause | None:
        incident = self._choose()
        if incident is None:
            return None
        incident = self._better_explained(incident)
        lead = self._overridden_by(incident) or self._library_warning(incident)
        if self._ranks[incident] is None:  # the engine may repeat a worker's words before the worker's own are out
            incident = (
                _first(one for one in self._all if self._ranks[one] is not None and _alike(one, incident)) or incident
            )
        rank = self._ranks[incident] if self._ranks[incident] is not None else self._rank_that_announced(incident)
        root = RootCause(incident, rank, self._run_around(incident), lead)
        self._assign_blame(root)
        return root

    def _rank_of(self, incident: Incident) -> int | None:
        numbers, process = self._numbers, incident.process
        groups: dict[str, str] = {}
        for hit in reversed(incident.hits):
            groups |= hit.groups if "?P<" in hit.pattern else {}
        if (rank := whole_number(groups.get("rank"))) is not None and not process.is_worker:
            return numbers.layout.global_rank(process.dp, rank)
        if incident.about_rank is not None:
            return incident.about_rank
        if (pid := whole_number(groups.get("pid"))) is not None and (rank := numbers.rank_of_pid(pid)) is not None:
            return rank
        rank = numbers.rank_of(process, any(frames.WORKER.search(frame) for frame in incident.stack))
        if rank is None and (device := whole_number(groups.get("device"))) is not None:
            return numbers.rank_on_device(device)
        if rank is None and process.is_anonymous and (named := _GROUP_RANK.search(incident.assessment.message.text)):
            return numbers.rank_in_group(int(named[1]))
        return rank

    def _rank_that_announced(self, incident: Incident) -> int | None:
        """The rank that an earlier line named with the same error. The traceback that follows it names none."""
        words = incident.assessment.message.text.partition(": ")[2]
        for earlier in reversed(self._all[: self._place[incident]]):
            if incident.number - earlier.number > NEARBY_LINES or not words:
                break
            if earlier.process is incident.process and earlier.assessment.message.text.endswith(words):
                return self._ranks[earlier]
        return None

    def _run_around(self, incident: Incident) -> list[Incident]:
        def adjoin(upper: Incident, lower: Incident) -> bool:
            same_writer = upper.process is lower.process and not (upper.process.is_engine or upper.process.is_worker)
            touching = lower.number - upper.evidence[-1].number == 1 and not _alike(upper, lower)
            return upper.kind == lower.kind == "line" and same_writer and touching

        first = last = self._place[incident]
        while first and adjoin(self._all[first - 1], self._all[first]):
            first -= 1
        while last + 1 < len(self._all) and adjoin(self._all[last], self._all[last + 1]):
            last += 1
        return self._all[first : last + 1]

    def _is_near(self, incident: Incident) -> bool:
        alert = _first(one for one in self._alerting if one.source == incident.source and one.kind != "observation")
        return alert is None or alert.number - incident.number <= NEARBY_LINES

    def _is_consequence(self, incident: Incident) -> bool:
        """True when its process was failing already because of another, and went on to raise, abort or be killed."""
        rank = self._ranks[incident]
        for earlier in self._alerting[: self._alerting.index(incident)]:
            same = earlier.process is incident.process if rank is None else self._ranks[earlier] == rank
            if earlier.weight == "knock-on" and (same or self._aborts_because_of(incident, earlier)):
                return True
            gave_up = earlier.weight == "wrapper" and earlier is not incident.heading
            if gave_up and incident.weight == "death" and rank is None and incident.kind != "abort":
                return True
            if gave_up and incident.weight == "unknown" and earlier.kind == "exception" and rank is None:
                return True
        return False

    def _aborts_because_of(self, incident: Incident, knock_on: Incident) -> bool:
        """True for an abort after a knock-on error, when one of the two names no rank. A watchdog aborts too."""
        is_anyones_hang = knock_on.category == "hang" and self._ranks[knock_on] is None
        return _is_abort(incident) and (is_anyones_hang or self._ranks[incident] is None)

    def _choose(self) -> Incident | None:
        telling = [
            one
            for one in self._alerting
            if one.weight == "cause" or (one.weight in ("unknown", "vague", "death") and not self._is_consequence(one))
        ]
        logged = [one for one in self._others if not (one.was_handled or one.in_request or _is_beside_the_point(one))]
        logged.sort(key=lambda one: one.went_on > 0)
        first = _first(telling)
        if first and first.weight == "cause":
            faults = [one for one in logged if one.category in _STALLS_THE_OTHERS] if first.category == "hang" else []
            return self._last_words_before(first, faults) or first
        if first and first.weight == "unknown":
            if first.category == "collective" and (reason := _first(one for one in telling if one.weight == "cause")):
                return reason  # what breaks in a collective's code has mostly been broken by another rank
            return self._last_words_before(first, logged) or first
        reason = _first(one for one in telling if one.weight == "cause") or _first(
            one for one in logged if one.weight == "cause" and not (one.went_on and first and first.weight == "death")
        )
        if reason:
            return reason
        unknown = [one for one in (*telling, *logged) if one.weight == "unknown" and not one.went_on]
        if found := _first(one for one in unknown if first is None or self._explains(one, first)):
            return found
        vague = _first(one for one in logged if one.weight == "vague" and not one.went_on)
        if vague and (first is None or (first.weight == "death" and self._place[vague] < self._place[first])):
            return vague
        if (
            first
            and first.rule
            and first.rule.effect == "reports-signal"
            and (words := self._telling_last_words(first, logged))
        ):
            return words
        return self._with_signal(first, telling) if first else self._last_resort(logged)

    def _last_words_before(self, failure: Incident, logged: list[Incident]) -> Incident | None:
        last_words = (one for one in logged if one.weight == "cause" and not one.went_on)
        return _first(one for one in last_words if self._place[one] < self._place[failure])

    def _telling_last_words(self, death: Incident, logged: list[Incident]) -> Incident | None:
        """An error that no rule knows, right above the shell's "Aborted", whose words give a category."""
        above = (one for one in logged if one.weight == "error-line" and death.number - one.number == 1)
        aborted = "Aborted" in death.assessment.message.text
        return _first(one for one in above if aborted and any(hit.rule.guess == "strong" for hit in one.hits))

    def _explains(self, unknown: Incident, sparse: Incident) -> bool:
        if self._place[unknown] < self._place[sparse]:
            return True
        if sparse.weight == "vague":
            if sparse.category == "collective" and self._ranks[unknown] not in (None, self._ranks[sparse]):
                return unknown.category != "collective"  # a collective fails on the ranks that were waiting
            return sparse.kind == "line" or (unknown.process.is_worker and not sparse.process.is_worker)
        return self._ranks[unknown] == self._ranks[sparse] is not None

    def _with_signal(self, death: Incident, telling: list[Incident]) -> Incident:
        """The report of this death that names its signal. A launcher says that a worker is dead, and then how."""

        def has_signal(one: Incident) -> bool:
            hit = one.assessment.hit
            return one.weight == "death" and hit is not None and (one.kind == "abort" or "signal" in hit.groups)

        if death.weight != "death" or has_signal(death):
            return death
        later = self._all[self._place[death] :]
        same = (one for one in later if has_signal(one) and self._ranks[one] in (None, self._ranks[death]))
        return _first(one for one in same if one in telling or one.number - death.number <= 3) or death

    def _last_resort(self, logged: list[Incident]) -> Incident | None:
        unheeded = [one for one in self._others if one.weight == "cause" and not one.went_on]
        lines = [one for one in logged if one.weight == "error-line" and not self._is_stale(one)]
        lines.sort(key=lambda one: bool(self._alerting) and self._alerting[0].number - one.number > LEAD_LINES)
        return (
            _first(one for one in logged if one.weight in ("vague", "unknown"))
            or _first(one for one in self._alerting if one.weight == "knock-on" and not self._is_bare(one))
            or _first(one for one in unheeded if not one.in_request)
            or _first(one for one in logged if one.weight in ("knock-on", "death") and not one.went_on)
            or self._fatal_panic()
            or _first(lines)
            or _first(one for one in self._alerting if one.kind == "exception" and not self._is_bare(one))
            or _first(self._alerting)
        )

    def _fatal_panic(self) -> Incident | None:
        """A thread's panic right before the end of its process, which then did not outlive it."""
        end = self._place[self._alerting[0]] if self._alerting else 0
        last = self._all[end - 1] if end else None
        return last if last and last.aside and last.kind == "abort" and not last.went_on else None

    def _is_bare(self, incident: Incident) -> bool:
        """True for a knock-on error that tells nothing, as its rule has no category: `EOFError`, "cancelled"."""
        hit = incident.assessment.hit
        return incident.weight == "knock-on" and hit is not None and hit.rule.category is None

    def _is_stale(self, incident: Incident) -> bool:
        return incident.went_on > 2 or (bool(self._alerting) and self._place[incident] > self._place[self._alerting[0]])

    def _better_explained(self, incident: Incident) -> Incident:
        rule_id = _rule_id(incident)
        candidates = (*self._alerting, *(one for one in self._others if not one.was_handled))
        return (
            _first(one for one in candidates if one.assessment.hit and rule_id in one.assessment.hit.rule.overrides)
            or incident
        )

    def _overridden_by(self, incident: Incident) -> Incident | None:
        """The error just above that this one explains: a failed allocation, whose purpose the next line gives."""
        hit = incident.assessment.hit
        earlier = reversed(self._all[: self._place[incident]])
        overridden = [one for one in earlier if hit and _rule_id(one) in hit.rule.overrides]
        return _first(reversed([one for one in overridden if incident.number - one.number <= LEAD_LINES]))

    def _library_warning(self, incident: Incident) -> Incident | None:
        """The warning in which NCCL gives the reason, just before an exception that says only that it failed."""
        if incident.weight not in ("vague", "unknown") or incident.category != "collective":
            return None
        earlier = (one for one in self._others if self._place[one] < self._place[incident] and not one.went_on)
        return _first(one for one in earlier if one.weight == "vague" and one.category == "collective")

    def _only_rank_silent_since(self, incident: Incident) -> int | None:
        alive = {self._numbers.rank_of(one) for one in self._processes if one.last_number > incident.number}
        silent = set(range(self._numbers.workers or 0)) - alive
        return silent.pop() if len(silent) == 1 and self._numbers.workers != 1 else None

    def _assign_blame(self, root: RootCause) -> None:
        incident = root.incident
        order = ("cause", "unknown", "knock-on", "vague", "death", "wrapper")
        affected = [one for one in self._all if one.weight in order and (one.alerts or one.weight == "knock-on")]
        for one in sorted(affected, key=lambda one: (not _alike(one, incident), order.index(one.weight))):
            if (rank := self._ranks[one]) is not None:
                root.own.setdefault(rank, one)
        if incident.weight == "knock-on":
            silent = set(range(self._numbers.workers or 0)) - {
                r for r, one in root.own.items() if one.weight != "death"
            }
            if root.own and len(silent) == 1:
                root.rank = silent.pop()
                root.blame = dict.fromkeys(root.own, "knock-on")
                root.blame[root.rank] = "suspect"
                return
        if root.rank is None and incident.process.is_anonymous:
            # An abort has no prefix. The rank that then fails in its manner, or dies without a word, is the one.
            in_kind = [rank for rank, one in root.own.items() if _shows_the_same_fault(one, incident)]
            named = iter(in_kind or [rank for rank, one in root.own.items() if one.weight in ("death", "wrapper")])
            root.rank = next(named, self._only_rank_silent_since(incident) if incident.kind == "abort" else None)
        for rank, one in root.own.items():
            root.blame[rank] = "alike" if _alike(one, incident) and one.weight != "death" else "knock-on"
        if root.rank is not None:
            root.own[root.rank], root.blame[root.rank] = incident, "origin"
