"""How far a launch has come, and what it has said about itself."""

from __future__ import annotations

import re

from inferwatch.core.dialects.dialect import Dialect
from inferwatch.core.launch.flags import MAX_FLAGS, is_set, parse_dump, whole_number
from inferwatch.core.launch.layout import MAX_RANK
from inferwatch.core.launch.model_names import hub_name, is_a_name, listed
from inferwatch.core.launch.phases import PHASE_ORDER, Phase
from inferwatch.core.log.markers import Marker
from inferwatch.core.log.moment import Moment
from inferwatch.core.log.processes import LogProcess
from inferwatch.core.matching import patterns

MAX_DEVICES = 64
MAX_MODELS = 1000
MAX_FACT_CHARACTERS = 300
_UNIT_BYTES = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}  # these servers write GB and mean GiB


def number_in(text: str | None) -> float | None:
    try:
        value = float(text or "")
    except ValueError:
        return None
    return value if 0 <= value < 1e15 else None


def size_in(groups: dict[str, str], name: str = "size") -> int | None:
    size = number_in(groups.get(name))
    return None if size is None else round(size * _UNIT_BYTES.get(groups.get("unit", "")[:1].upper(), 1))


def _is_of_a_draft(groups: dict[str, str], facts: dict[str, str]) -> bool:
    """True for the offload line of a draft model, which follows the main model's and has fewer layers."""
    layers = whole_number(groups.get("layers"))
    return layers is not None and layers < (whole_number(facts.get("layers")) or 0)


class Progress:
    def __init__(self) -> None:
        self.phase: Phase | None = None
        self.began: dict[Phase, Moment] = {}
        self.facts: dict[str, str] = {}
        self.fact_lines: dict[str, tuple[int, str]] = {}  # the number and the text of the line that gave each
        self.flags: dict[str, str] = {}
        self.given_flags: dict[str, str] = {}  # all that the user gave on the command line, where the log shows that
        self.variables: dict[str, str] = {}
        self.devices: dict[str, int | None] = {}  # the weights on each, in bytes
        self._models: list[str] = []
        self._exported: dict[str, str] = {}
        self._is_pasted = False  # the flags are those of a command above the log

    def reach(self, phase: Phase, moment: Moment, process: LogProcess | None = None) -> bool:
        """True when this is further than that process, or the launch, had come."""
        advanced = False
        if process and PHASE_ORDER[phase] > PHASE_ORDER[process.phase]:
            process.phase, advanced = phase, True
        if PHASE_ORDER[phase] > PHASE_ORDER[self.phase]:
            self.phase, self.began[phase], advanced = phase, moment, True
        return advanced

    def read_loading(self, marker: Marker, message: str, process: LogProcess) -> None:
        groups = patterns.search(marker.pattern, message) or {}
        if marker.meaning == "loaded":
            process.progress, process.weights_bytes = 1.0, size_in(groups) or process.weights_bytes
            return
        done, total = whole_number(groups.get("done")), whole_number(groups.get("total"))
        if done is not None and total and done <= total:
            process.shards, process.progress = (done, total), done / total
        elif (percent := number_in(groups.get("percent"))) is not None:
            process.progress = min(1.0, percent / 100)

    def read_facts(self, marker: Marker, message: str, number: int, process: LogProcess, dialect: Dialect) -> None:
        groups = patterns.search(marker.pattern, message) or {}
        rank, local_rank = (whole_number(groups.pop(name, None)) for name in ("rank", "local_rank"))
        if rank is not None and rank <= MAX_RANK and process.pid is not None:
            process.rank, process.local_rank = rank, local_rank or process.local_rank
        if (dump := groups.get("arguments")) is not None:
            groups["arguments"] = "logged"
            logged = parse_dump(dump, dialect.flag_aliases)
            if self._is_pasted:
                self._yield_to(logged)
            is_given = dialect.given_flags_line and message.startswith(dialect.given_flags_line)
            if is_given and process.is_frontend and dump.endswith("}"):
                self.given_flags = logged
            if len(self.flags) < 3 * MAX_FLAGS:  # the user's own come first; later dumps are the engine's defaults
                self.flags = {**logged, **self.flags}
        # A later one is the next launch's, and an embedded server's is not the user's.
        command, exported = groups.pop("command", ""), groups.pop("exported", "")
        if (command or exported) and self.phase is None and marker.pattern in dialect.facts:
            self._read_typed(command, exported, dialect)
        for device in groups.pop("devices", "").split(",")[:MAX_DEVICES]:
            self._add_device(device.strip(), None)
        if "device" in groups:
            self._add_device(groups.pop("device"), size_in(groups))
        if dump := groups.pop("variables", ""):
            self.variables = dict(re.findall(r"(?:^| )([A-Z]\w{1,60}):(\S{1,200})", dump)[:MAX_FLAGS])
        if _is_of_a_draft(groups, self.facts):
            return
        is_embedded = marker.pattern not in dialect.facts
        for group, value in groups.items():
            name = group.removesuffix("_2")
            # Only the outer server's: an embedded one has a version and a port of its own.
            if name not in ("size", "unit") and not (is_embedded and name in ("version", "port", "host")):
                self._note_fact(name, value[:MAX_FACT_CHARACTERS], dialect)
                if marker.meaning == "fact":  # a dump of flags may hold secrets
                    self.fact_lines[name] = number, message[:MAX_FACT_CHARACTERS]

    def _read_typed(self, command: str, exported: str, dialect: Dialect) -> None:
        from inferwatch.core.launch.pasted_command import read_pasted, with_exported  # here: few logs have one

        if command:
            self.given_flags, self.variables = read_pasted(command, dialect, self._exported)
            self.flags, self._is_pasted = self.given_flags, True
        elif len(self._exported) < MAX_FLAGS:
            self._exported = with_exported(self._exported, exported)
            self.variables = self.variables if self._is_pasted else self._exported

    def _yield_to(self, logged: dict[str, str]) -> None:
        """A pasted command may be another launch's, so what the server logs outranks it."""
        given = {name: logged.get(name, value) for name, value in self.given_flags.items()}
        self.given_flags = {name: value for name, value in given.items() if is_set(value)}
        self.flags, self._is_pasted = {}, False

    def _note_fact(self, name: str, value: str, dialect: Dialect) -> None:
        if name == "one_model":
            self._models = sorted({*self._models[:MAX_MODELS], value})
            self.facts["model_name"] = listed(self._models)
        elif name == "served_name":
            self.facts |= {name: value, "model_name": value}
        elif name in ("model", "model_name"):
            if is_a_name(value) and "served_name" not in self.facts:
                self.facts[name] = hub_name(value) if name == "model_name" else value
        elif name in dialect.smallest_facts and name in self.facts:
            self.facts[name] = min(self.facts[name], value, key=lambda text: number_in(text.replace(",", "")) or 0)
        else:
            self.facts[name] = value

    def _add_device(self, name: str, weights_bytes: int | None) -> None:
        if name and (name in self.devices or len(self.devices) < MAX_DEVICES):
            self.devices[name[:40]] = weights_bytes or self.devices.get(name)
