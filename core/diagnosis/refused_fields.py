"""The flag, or the key in a flag's JSON, whose value Pydantic has refused, and what to write there."""

from __future__ import annotations

import json
import re

from inferwatch.core.diagnosis.advice import AdviceContext
from inferwatch.core.diagnosis.refused_keys import HEADING
from inferwatch.core.launch.command_line import flag_name, is_checked_value
from inferwatch.core.launch.flags import spelled, value_of_key
from inferwatch.core.launch.json_flags import json_or_text
from inferwatch.core.matching.regex import regex
from inferwatch.core.privacy.secret_names import names_a_secret
from inferwatch.core.rules.meant_keys import flag_of_class
from inferwatch.core.rules.meant_numbers import meant_number
from inferwatch.core.rules.meant_values import meant_value
from inferwatch.core.rules.settings import flags_of
from inferwatch.core.rules.value_forms import Correction, leaving_out, writing

MOST_FIELDS = 5
_MOST_QUOTED = 120
_REFUSED = regex(
    r"(?m)^ {0,8}(?P<key>[a-z][\w.]{0,80})\n {0,8}Input should be (?P<expected>[^\n]{1,4000}?)"
    r"(?:$| \[type=(?P<kind>\w{1,40}), input_value='?(?P<value>[^\n]{0,200}?)'?(?:, input_type=|\]$))"
)
_CHOICE = regex(r"'([^']{1,80})'|\b(\d{1,9})\b")


def field_corrections(message: str, launch: AdviceContext) -> list[Correction]:
    """For the first field that the user set: others may have their value from it."""
    if not (heading := HEADING.search(message)):
        return []
    flags, around = flags_of(launch.server).current.split(), flag_of_class(heading[1], launch.server)
    for found in list(_REFUSED.finditer(message))[:MOST_FIELDS]:
        own = spelled(found["key"])
        table = launch.facts.get(f"given.{flag_name(around, launch.dialect)}") if around else None
        is_in_the_table = value_of_key(table, found["key"]) is not None if table else "error: argument" in message
        if around and is_in_the_table:
            return _corrections(f"{around}.{found['key']}", found)
        if f"given.{flag_name(own, launch.dialect)}" in launch.facts or (own in flags and not launch.flags):
            return _corrections(own, found)
    return []


def _corrections(name: str, found: re.Match[str]) -> list[Correction]:
    flag, _, key = name.partition(".")
    if not names_a_secret(name) and (meant := _meant(name, found)):
        return [writing(name, meant)]
    expected = found["expected"].partition(", unable to parse")[0]
    expected = expected if len(expected) <= _MOST_QUOTED else "one of those that the message lists"
    if not key:
        return [Correction(f"The value of {flag} should be {expected}."), *leaving_out(flag)]
    return [Correction(f"In {flag}, {key} should be {expected}.")]


def _meant(name: str, found: re.Match[str]) -> str | None:
    value, kind = found["value"] or "", found["kind"] or ""
    if kind in ("literal_error", "enum"):
        choices = (word or number for word, number in _CHOICE.findall(found["expected"]))
        return meant_value(value, list(filter(is_checked_value, choices)))
    if kind == "list_type" and "." in name:
        items = [item.strip() for item in value.split(",")]
        return json.dumps(list(map(json_or_text, items))) if all(map(is_checked_value, items)) else None
    meant = meant_number(name, value, kind.startswith("int_"))
    return meant if meant and json_or_text(meant) != json_or_text(value) else None
