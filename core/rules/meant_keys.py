"""What to write in place of a key that a server refuses in the JSON of a flag."""

from __future__ import annotations

from collections.abc import Collection
from difflib import get_close_matches

from inferwatch.core.dialects.dialect import Dialect
from inferwatch.core.launch.command_line import flag_name, is_checked_value
from inferwatch.core.launch.flags import whole_number
from inferwatch.core.privacy.secret_names import names_a_secret
from inferwatch.core.rules.changes import Change
from inferwatch.core.rules.meant_flags import has_same_sense
from inferwatch.core.rules.settings import flags_of
from inferwatch.core.rules.successors import BY_HAND, successors

_LIKENESS = 0.85


def is_class_of(name: str, flag: str) -> bool:
    """--kv-transfer-config is read into KVTransferConfig."""
    return name.lower() == flag.replace("-", "")


def flag_of_class(name: str, server: str | None) -> str | None:
    return next((flag for flag in flags_of(server).current.split() if is_class_of(name, flag)), None)


def key_successors(flag: str, key: str, value: str, known: Collection[str], dialect: Dialect) -> list[Change]:
    """Those of a key that was renamed, or the one of the `known` keys that a slip meant."""
    dotted = f"{flag}.{key}"
    if renamed := successors(dotted, {flag_name(dotted, dialect): value}, dialect):
        return renamed if all(change.name.partition(".")[2] in known for change in renamed) else []
    within, _, typed = key.rpartition(".")
    beside = {one.rpartition(".")[2]: one for one in known if one.rpartition(".")[0] == within}
    close = [] if key in known else get_close_matches(typed.lower(), beside, 3, _LIKENESS)
    meant = next((one for one in close if has_same_sense(_as_flag(typed), _as_flag(one))), None)
    is_usable = is_checked_value(value) and (whole_number(value) is not None or not names_a_secret(key))
    return [Change("set", f"{flag}.{beside[meant]}", value if is_usable else BY_HAND)] if meant else []


def _as_flag(key: str) -> str:
    return f"--{key.lower().replace('_', '-')}"
