"""The keys that Pydantic has refused in the JSON of a flag, and what to write in their place."""

from __future__ import annotations

from inferwatch.core.diagnosis.advice import AdviceContext
from inferwatch.core.diagnosis.applicability import possible_changes
from inferwatch.core.dialects.dialect import Dialect
from inferwatch.core.matching.regex import regex
from inferwatch.core.rules.changes import Change, as_keys
from inferwatch.core.rules.meant_keys import flag_of_class, key_successors
from inferwatch.core.rules.settings import flags_of
from inferwatch.core.rules.successors import is_whole, replacing

MOST_KEYS = 5
HEADING = regex(r"validation errors? for (\w{1,80})")
_REFUSED = regex(
    r"(?m)^ {0,8}(?P<key>[A-Za-z][\w.-]{0,50})\n {0,8}Unexpected keyword argument"
    r"(?: \[type=\w{1,40}, input_value='?(?P<value>[^\n]{0,200}?)'?, input_type=)?"
)


class RefusedKeys:
    def __init__(self, message: str, dialect: Dialect) -> None:
        self._values = {found["key"]: found["value"] or "" for found in _REFUSED.finditer(message)}
        heading = HEADING.search(message)
        self.flag = flag_of_class(heading[1], dialect.name) if heading and self._values else None

    def advice(self, launch: AdviceContext) -> tuple[str, ...]:
        """One fix for all of them."""
        if (flag := self.flag) is None:
            return ()
        known, names = flags_of(launch.dialect.name).keys.get(flag, "").split(), list(self._values)[:MOST_KEYS]
        changes: list[Change] = []
        for key in names:
            value = self._values[key].lower() if self._values[key] in ("True", "False") else self._values[key]
            changes += key_successors(flag, key, value, known, launch.dialect)
        changes, gone = possible_changes(changes, launch), [f"{flag}.{key}" for key in names]
        if any(key in known for key in names):
            return f"Newer releases have {names[0]}: upgrade {{server}}.", replacing("Until then", gone, changes)
        these = "these keys" if names[1:] else "this key"
        if not is_whole(changes):
            return (f"In {flag}, write {as_keys(changes)} in place of {', '.join(names)}.",)
        return (replacing(f"{{server}} does not take {these}", gone, changes),)
