"""What an error's message itself tells the user to do, and the change of a flag that this amounts to."""

from __future__ import annotations

import re
from collections.abc import Iterable

from inferwatch.core.dialects.dialect import Dialect
from inferwatch.core.launch.flags import spelled
from inferwatch.core.matching.regex import regex
from inferwatch.core.privacy.secret_names import names_a_secret
from inferwatch.core.rules.settings import flags_of

MAX_REMEDY_CHARACTERS = 200
_STARTS = r"re-?run|run|(?:re)?launch|(?:re)?start|serve"
_VERBS = (
    rf"{_STARTS}|use|set|pass|add|specify|export|enable|disable|remove|drop|unset|omit|(?:re|un)?install|upgrade|update"
    r"|downgrade|increase|decrease|raise|lower|reduce|rebuild|switch|choose|convert|delete"
)
# A verb gives an order only at the start of a later clause, or after a word such as "please".
_ORDER = regex(
    r"(?i)(?:(?<!Error)[.;:!,] (?:either |or )?|\b(?:please|you (?:can|may|should|must|need to)),? (?:either )?)"
    rf"(?P<order>(?:(?:do not )?(?:{_VERBS})|try|consider) (?!(?:is|are|was|of|failed|has|does|must|and|or|again)\b).+)"
)
_END = regex(r"(?<!\be\.g)(?<!\bi\.e)[.!](?: |$)")
_MENDS_NOTHING = regex(
    r"(?i)debug|verbose|TORCH_LOGS|LAUNCH_BLOCKING|SERIALIZE|TORCH_USE_|suppress|\breport|\bissue\b"
    r"|for (?:more )?details|^try to allocate"
)
_FLAG = r"--[a-z][\w-]{1,80}"
_NO_VALUE = r"instead|flag|option|argument|first|too|again|higher|lower|larger|smaller|\w{1,30}ly"
_REST = r"(?P<rest>$|[,;].*| (?:or|instead|to|for|on|when|so)\b.*| \(.*)"
_SETS = regex(
    rf"(?i:(?:try |consider )?(?:use|using|set|setting|pass|passing|add|adding|specify|(?:{_STARTS})(?: it)? with)) "
    rf"(?:(?P<switch>--(?:no|enable|disable|enforce|skip)-[\w-]{{1,80}})"
    rf"|(?P<flag>{_FLAG}|[a-z][a-z\d_]{{4,60}}(?==))"
    rf"(?:=| to | )(?!(?:{_NO_VALUE})\b)(?P<value>\w{{1,40}}|\d\.\d{{1,4}})){_REST}"
)
_UNSETS = regex(
    rf"(?i:remove|drop|unset|omit|disable|do not (?:use|set|pass|specify)|(?:{_STARTS}) without) "
    rf"(?P<flag>{_FLAG}){_REST}"
)
# A client can get its own words into an error, and must not get these into the command.
_GRANTS_ACCESS = regex(r"trust|allow|plugin|host|ssl|auth|middleware|-cls|endpoint|insecure")


def _first_order(text: str) -> str | None:
    while found := _ORDER.search(text):
        order, *rest = _END.split(found["order"], maxsplit=1)
        if len(order) <= MAX_REMEDY_CHARACTERS and not _MENDS_NOTHING.search(order):
            return order.rstrip(",;: )" if order.count(")") > order.count("(") else ",;: ")
        text = f". {rest[0]}" if rest else ""
    return None


def _change_facts(order: str, dialect: Dialect) -> dict[str, str]:
    """Only for an order that is one change of a flag that the server has."""
    plain = re.sub("[`'\"]", "", order)
    found = _SETS.fullmatch(plain) or _UNSETS.fullmatch(plain)
    if found is None or "--" in re.split(r"\bor\b", found["rest"])[0]:
        return {}
    groups = found.groupdict()
    flag, value = spelled((groups.get("switch") or groups["flag"]).lstrip("-")), groups.get("value")
    known = flags_of(dialect.name).current.split()
    if flag not in known and flag.replace("--no-", "--") not in known:
        return {}
    if "value" not in groups:
        return {"flag_to_drop": flag}
    if _GRANTS_ACCESS.search(flag) or names_a_secret(flag) or value in ("False", "None"):
        return {}
    return {"switch_to_add": flag} if value in (None, "True") else {"flag_to_set": flag, "value_to_set": value or ""}


def remedy_facts(lines: Iterable[str], dialect: Dialect) -> dict[str, str]:
    order = next(filter(None, (_first_order(f". {line}" if at else line) for at, line in enumerate(lines))), None)
    return {"own_remedy": order, **_change_facts(order, dialect)} if order else {}
