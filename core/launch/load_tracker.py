"""Reads a daemon's lines about its model loads: whose they are, which model is described, and whose errors count."""

from __future__ import annotations

from inferwatch.core.diagnosis.incident import Incident
from inferwatch.core.diagnosis.open_incidents import OpenIncidents
from inferwatch.core.launch.current_model import CurrentModel
from inferwatch.core.launch.model_loads import Load, ModelLoads
from inferwatch.core.log.markers import Marker
from inferwatch.core.log.moment import Moment
from inferwatch.core.log.parsing import ParsedLine
from inferwatch.core.matching.patterns import group_names, search

_OF_ANY_CHILD = ("echo", "phase", "ready", "serving", "refused", "request-error", "load-ends")
_OF_A_MODEL = ("fact", "model-file", "memory", "more-memory")


class LoadTracker:
    def __init__(self, loads: ModelLoads, model: CurrentModel, incidents: OpenIncidents) -> None:
        self._loads, self._model, self._incidents = loads, model, incidents
        self._ending: dict[str, str] | None = None  # the groups of the line being read, if it tells of a load's end

    def markers_of_child(self, child: str, markers: list[Marker]) -> list[Marker]:
        """A router's child starts, listens and stops without the router, and only the latest to load is described."""
        is_described = self._loads.latest is None or self._loads.latest.child == child
        meanings = (*_OF_ANY_CHILD, *_OF_A_MODEL) if is_described else _OF_ANY_CHILD
        return [one for one in markers if one.meaning in meanings and "port" not in group_names(one.pattern)]

    def begin_line(self, line: ParsedLine, markers: list[Marker]) -> bool:
        """False for a line of a model that its router has stopped: one that is busy is killed."""
        if self._loads.latest is None:
            return True
        ends = (search(one.pattern, line.message.strip()) for one in markers if one.meaning == "load-ends")
        self._ending = next(ends, None)
        self._loads.turn_to(line.child, self._ending.get("file") if self._ending else None)
        return not (self._loads.writing and self._loads.writing.state == "stopped")

    def end_line(self) -> None:
        """A load ends after its last line is read, since that line's error is still the load's."""
        if self._ending is not None and self._loads.writing:
            self._end(self._loads.writing, worked=False)
        elif self._ending:
            self._unload(self._ending["file"])

    def follow(self, marker: Marker, message: str, moment: Moment) -> None:
        groups = search(marker.pattern, message) or {}
        if marker.meaning == "load-begins" and self._loads.begin(moment, **groups):
            self._model.begin()
        elif marker.meaning == "load-names":
            self._loads.name(groups)
        elif marker.meaning == "unload":
            self._unload(groups["file"])

    def note_facts(self, marker: Marker) -> None:
        """A model that is named between loads begins one that the daemon did not announce."""
        if self._loads.writing is None and "model" in group_names(marker.pattern):
            self._model.begin()

    def note_ready(self, moment: Moment) -> None:
        if load := self._loads.writing:
            self._end(load, worked=True)
            if load.child:
                self._incidents.discard(*self._loads.note_answer(moment))

    def note_answer(self, moment: Moment) -> None:
        self._incidents.discard(*self._loads.note_answer(moment))
        if self._loads.failed_beside_others():
            self._model.note_another_answers()

    def add(self, incident: Incident) -> None:
        """It counts against the launch unless it is one model's, beside others that answer."""
        self._loads.add(incident)
        if not (incident.load and incident.load.others_answer):
            self._incidents.add(incident)

    def _unload(self, file: str) -> None:
        self._loads.note_unloaded(file)
        if self._loads.latest and self._loads.latest.file == file and not self._incidents.failing:
            self._model.forget()

    def _end(self, load: Load, worked: bool) -> None:
        for incident in self._loads.end(load, worked):
            self._incidents.add(incident)
        if load is self._loads.latest:
            self._model.end(worked)
            if load.others_answer:
                self._model.note_another_answers()
