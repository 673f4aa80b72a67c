"""What takes the place of a flag that a server has removed, or that is another server's."""

from __future__ import annotations

import re
from collections.abc import Mapping

from inferwatch.core.dialects.dialect import Dialect
from inferwatch.core.launch.command_line import flag_name, is_checked_value
from inferwatch.core.launch.flags import spelled
from inferwatch.core.rules.changes import Change, marked, parse_change, unmarked
from inferwatch.core.rules.settings import setting_named, settings_of
from inferwatch.core.rules.versions import is_within

BY_HAND = "…"  # in a value that the user has to write


def successors(flag: str, flags: Mapping[str, str], dialect: Dialect) -> list[Change]:
    """The changes that keep its effect, besides leaving it out. `flags` are the launch's, with this one."""
    name = flag_name(flag, dialect)

    def filled(change: Change) -> Change:
        if not (source := re.fullmatch(r"\{(\w+)\}|VALUE", change.value)):
            return change
        value = flags.get(source[1] or name, "")
        is_usable = is_checked_value(value) and value != "True"  # as a flag without a value is read
        return change._replace(value=value if is_usable else BY_HAND)

    table = settings_of(dialect.name).successors | settings_of(dialect.name).translations
    keys = [*(f"{spelled(name)} {beside}" for beside in (flags.get(name), *map(spelled, flags))), spelled(name)]
    written = next((table[key] for key in keys if key in table), ())
    return [filled(change) for change in map(parse_change, written) if change]


def in_release(change: Change, server: str, release: str | None) -> Change:
    """A successor may have been replaced in its turn."""
    setting = setting_named(server, str(change))
    is_gone = setting and release and setting.versions and not is_within(release, setting.versions)
    return (parse_change(setting.otherwise) if setting and is_gone else None) or change


def is_whole(changes: list[Change]) -> bool:
    return not any(BY_HAND in change.value for change in changes)


def replacing(lead: str, flags: list[str], changes: list[Change]) -> str:
    """A sentence of advice, which is a fix unless the user has to write a value."""
    dropped = marked([*(Change("unset", flag) for flag in flags), *(one for one in changes if one.kind == "unset")])
    added = marked([change for change in changes if change.kind == "set"], " ")
    sentence = f"{lead}: start with {added}, and {dropped}." if added else f"{lead}: start {dropped}."
    return sentence if is_whole(changes) else unmarked(sentence)
