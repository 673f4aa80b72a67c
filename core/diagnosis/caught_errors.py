"""Failed imports that a server only logs, and the later failure that one of them explains."""

from __future__ import annotations

import dataclasses
import re

from msgspec.structs import replace

from inferwatch.core.diagnosis.assessment import ChainedException, Message
from inferwatch.core.diagnosis.incident import Incident
from inferwatch.core.matching.patterns import search
from inferwatch.core.matching.regex import regex
from inferwatch.core.rules.book import Hit
from inferwatch.core.snapshot import LogLine

MAX_CAUGHT = 200  # one broken package can fail the import of every model
_REPR = regex(r"(\w{1,60})\(['\"](.*)['\"]\)")


def _as_raised(reason: str) -> str:
    """As a traceback would end, which is what rules match."""
    shown = _REPR.fullmatch(reason)
    return f"{shown[1]}: {shown[2]}" if shown else f"ImportError: {reason}"


def _shows_in(hit: Hit, incident: Incident) -> bool:
    name = "_?".join(map(re.escape, hit.groups.get("name", "").split("_")))  # qwen3_moe is Qwen3Moe
    return search(hit.rule.shows_as.replace("{name}", name), incident.assessment.message.text) is not None


class CaughtErrors:
    def __init__(self) -> None:
        self._first: dict[tuple[str, str], tuple[Hit, LogLine]] = {}

    def add(self, hit: Hit, line: LogLine) -> None:
        if len(self._first) < MAX_CAUGHT:
            self._first.setdefault((hit.rule.id, hit.groups.get("name", "")), (hit, line))

    def chained_to(self, incident: Incident, servers: frozenset[str]) -> Incident:
        """The incident as if it had been raised from the error that explains it, where there is one."""
        for hit, line in self._first.values():
            if _shows_in(hit, incident):
                reason = _as_raised(hit.groups.get("reason", ""))
                causes = [one for one in incident.rules.hits(reason, servers) if one.rule.role == "cause"]
                own = hit._replace(rule=replace(hit.rule, role="cause"))
                caught = ChainedException(messages=[Message(line.number, hit.text, causes or [own])])
                return dataclasses.replace(
                    incident, chain=[caught, *incident.chain], evidence=[line, *incident.evidence], _assessment=None
                )
        return incident
