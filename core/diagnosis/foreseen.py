"""Joins a cause to what the check beside the launch found: the file that is cut short, who holds the port."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from inferwatch.core.diagnosis.advice import MAX_ADVICE
from inferwatch.core.diagnosis.fix_text import first_fixes
from inferwatch.core.diagnosis.packages import raising_package
from inferwatch.core.matching.patterns import search
from inferwatch.core.matching.regex import regex
from inferwatch.core.rules.book import RuleBook
from inferwatch.core.snapshot import Cause, Notice

_WORD = regex(r"[a-z][a-z\d-]{0,80}")
# A version that the log's advice pins may undo what the check asks for. A known issue goes on with its report.
_OWN_PIN = regex(r"pip install '[\w.-]{1,80}[<>=][^']{1,80}'\.?$")
_REQUIREMENT = regex(r" '?([a-z][a-z\d-]{0,80})")


def _installed_by(advice: Sequence[str]) -> set[str]:
    """The packages of its pip commands."""
    return {name for sentence in advice for name in _REQUIREMENT.findall(sentence.partition("pip install")[2])}


def _with_the_only_fix(cause: Cause, problems: Sequence[Notice]) -> Notice | None:
    """The check reads the model too, so it can replace a refused flag where the log alone gives no command."""
    if cause.fixes:
        return None
    quoted = set(cause.text.replace("=", " ").split())
    replacing = (one for one in problems if any(not quoted.isdisjoint(fix.unset) for fix in one.fixes))
    return next(replacing, None)


def _explaining(cause: Cause, problems: Sequence[Notice], rules: RuleBook) -> Iterator[Notice]:
    """Many an environment has conflicts that do no harm, so one counts only if the failure shows its package."""
    named = set(_WORD.findall(" ".join((cause.text, *cause.advice)).lower().replace("_", "-")))
    tables = (one for one in rules.advice if cause.rule in one.rules or cause.category in one.categories)
    for pattern in (table.problem for table in tables if table.problem):
        matching = (one for one in problems if search(pattern, one.rule) is not None)
        yield from (one for one in matching if not (packages := _installed_by(one.advice)) or packages & named)
    # A package of the wrong version can raise anything. Most other errors pass through torch.
    rule, raising = rules.rules.get(cause.rule), raising_package([line.text for line in cause.evidence])
    if rule and (rule.role == "fallback" or rule.used_for == "unknown-exception") and raising != "torch":
        yield from (one for one in problems if raising in _installed_by(one.advice))


def with_foreseen(cause: Cause | None, problems: Sequence[Notice], rules: RuleBook) -> Cause | None:
    """What was seen on this machine comes first. The log's advice follows, unless it changes the same things."""
    if cause is None or not problems:
        return cause
    if (problem := next(_explaining(cause, problems, rules), None) or _with_the_only_fix(cause, problems)) is None:
        return cause
    seen = (f"{problem.title.removesuffix('.')}.", *problem.advice[:2])
    fixes = [fix for fix in problem.fixes if fix.say in seen]
    changed = {flag for fix in fixes for flag in fix.set}
    repeated = {say for say, fix in first_fixes(cause.fixes).items() if not changed.isdisjoint(fix.set)}
    if installed := _installed_by(seen):
        repeated |= {one for one in cause.advice if _installed_by([one]) & installed or _OWN_PIN.search(one)}
    advice = (*seen, *(sentence for sentence in cause.advice if sentence not in repeated))[:MAX_ADVICE]
    return replace(cause, advice=advice, fixes=tuple(fix for fix in (*fixes, *cause.fixes) if fix.say in advice))
