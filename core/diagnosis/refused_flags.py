"""The flags that a server has refused, and what to write in their place."""

from __future__ import annotations

from collections.abc import Mapping

from inferwatch.core.diagnosis.advice import AdviceContext
from inferwatch.core.diagnosis.applicability import possible_changes
from inferwatch.core.dialects.dialect import Dialect
from inferwatch.core.launch.command_line import flag_name, is_checked_value
from inferwatch.core.launch.essential_flags import must_stay
from inferwatch.core.launch.flags import parse_command, spelled
from inferwatch.core.matching.regex import regex
from inferwatch.core.privacy.secret_names import names_a_secret
from inferwatch.core.rules.changes import Change, marked
from inferwatch.core.rules.meant_flags import meant_flag, owners_of
from inferwatch.core.rules.settings import flags_of, settings_of
from inferwatch.core.rules.successors import BY_HAND, replacing, successors

MOST_FLAGS = 8
_GOING_BACK = "Or go back to an earlier release."
_REFUSED = regex(
    r"(?:unrecognized arguments|(?:invalid|unknown|unexpected) argument|No such option):? '?"
    r"(?P<listed>--?[a-z][^\n]{0,2000})"
    # These messages say more than we do, unless the flag has successors.
    r"|(?P<removed>--[a-z][\w-]{1,80})(?: was removed|\": the argument has been removed)"
    r"|ambiguous option: (?P<shortened>--[a-z][\w-]{1,80})"
)
_ONE_AT_A_TIME = "invalid argument"
_FLAG = regex(r"(?<!\S)--?[a-z][\w-]{0,80}")
_SUGGESTION = regex(r" \(Possible options| Did you mean")  # Click's


def _foreign(flags: Mapping[str, str], refused: str, dialect: Dialect) -> list[str]:
    """The launch's other flags that belong to another server: it would refuse each in its turn."""
    known = flags_of(dialect.name)
    own = {*known.current.split(), *known.removed.split(), spelled(flag_name(refused, dialect))}
    return [flag for flag in map(spelled, flags) if known.current and flag not in own and owners_of(flag)]


def _these(flags: list[str]) -> str:
    return "this flag" if len(flags) == 1 else "these flags"


class RefusedFlags:
    def __init__(self, message: str, flags: Mapping[str, str], dialect: Dialect) -> None:
        found = _REFUSED.search(message)
        self._is_unknown = bool(found and found["listed"])
        listed = _SUGGESTION.split(found[found.lastindex or 0])[0] if found else ""
        self._dialect, self._flags = dialect, _FLAG.findall(listed)[:MOST_FLAGS]
        if found and found[0].startswith(_ONE_AT_A_TIME) and self._flags:
            self._flags += _foreign(flags, self._flags[0], dialect)[: MOST_FLAGS - 1]
        self._launch = flags
        self._given = {**parse_command(listed.split(), dialect.flag_aliases), **flags} if found else {}
        self._successors = {flag: successors(flag, self._given, dialect) for flag in self._flags}
        gone = flags_of(dialect.name).removed.split() if found and not found["removed"] else ()
        translated = settings_of(dialect.name).translations
        own = (flag for flag in self._flags if flag.replace("_", "-") not in translated)
        self._removed = [flag for flag in own if self._successors[flag] or flag.replace("_", "-") in gone]

    def _is_newer(self, flag: str) -> bool:
        """The lists have no short forms, so those count by the flag that they stand for."""
        long_form = flag if flag.startswith("--") else spelled(flag_name(flag, self._dialect))
        return long_form in flags_of(self._dialect.name).current.split()

    def _respelled(self, flag: str) -> Change | None:
        current = flags_of(self._dialect.name).current.split()
        if flag in current or not (meant := meant_flag(flag, current, self._dialect, self._launch)):
            return None
        value = self._given.get(flag_name(flag, self._dialect), "True")
        is_usable = is_checked_value(value) and not names_a_secret(meant)
        return Change("set", meant, "" if value == "True" else value if is_usable else BY_HAND)

    @property
    def facts(self) -> dict[str, str]:
        """Mostly of the first flag."""
        found = {"flag_was_removed": "yes"} if self._removed else {}
        if not self._is_unknown:
            return found
        flag = self._flags[0]
        found |= {"refused_flag": flag, "refused_flags": " ".join(self._flags)}
        if meant := self._respelled(flag):
            if meant.value == BY_HAND:
                return found | {"meant_flag_alone": meant.name}
            return found | (
                {"meant_flag": meant.name, "meant_value": meant.value} if meant.value else {"meant_switch": meant.name}
            )
        if self._is_newer(flag):
            return found | {"flag_is_newer": "yes"}
        owners = [] if flag in self._removed else owners_of(flag)
        return found | ({"flag_owner": " and ".join(owners[:2])} if owners else {})

    def advice(self, launch: AdviceContext) -> tuple[str, ...]:
        """One fix for all of them. Nothing for a single flag that nothing replaces: the tables have that."""
        others = [flag for flag in self._flags if flag not in self._removed and not self._successors[flag]]
        changes = [change for flag in self._flags for change in self._successors[flag]]
        if self._flags != self._removed and (changes or len(self._flags) > 1):
            respelled = {flag: change for flag in others if (change := self._respelled(flag))}
            if not any(self._is_newer(flag) or must_stay(flag) for flag in others if flag not in respelled):
                changes = possible_changes([*changes, *respelled.values()], launch)
                return (replacing(f"{{server}} does not take {_these(self._flags)}", self._flags, changes),)
        if not self._removed or self._removed[0] != self._flags[0]:
            return ()
        these = _these(self._removed)
        if not (changes := possible_changes(changes, launch)):
            left_out = marked([Change("unset", flag) for flag in self._removed])
            return (f"{{server}} has removed {these}: start {left_out}, or go back to an earlier release.",)
        return replacing(f"{{server}} has replaced {these}", self._removed, changes), _GOING_BACK
