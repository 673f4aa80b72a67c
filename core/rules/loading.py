"""Reading and checking rule files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeVar, get_args

import msgspec

from inferwatch.core.derived import cached_between_runs
from inferwatch.core.dialects import DIALECTS
from inferwatch.core.errors import InputError
from inferwatch.core.launch.phases import Phase
from inferwatch.core.matching import patterns
from inferwatch.core.rules.book import RuleBook
from inferwatch.core.rules.rule import Advice, Effect, Guess, Occasion, Role, Rule, RuleFile
from inferwatch.core.rules.versions import is_within
from inferwatch.core.snapshot import Category

_Table = TypeVar("_Table", Rule, Advice)
_CHOICES: dict[str, object] = {
    "category": Category,
    "categories": Category,
    "role": Role,
    "phases": Phase,
    "guess": Guess,
    "effect": Effect,
    "used_for": Occasion,
}


def _choices(complaint: str) -> str:
    key = complaint.rpartition("`$.")[2].partition("[")[0].rstrip("`")
    known = _CHOICES.get(key) if complaint.startswith("Invalid enum value") else None
    return f"; known are {', '.join(get_args(known))}" if known else ""


def _tables(name: str, document: dict[str, Any], key: str, kind: type[_Table]) -> Iterator[_Table]:
    tables = document.get(key, [])
    if not isinstance(tables, list):
        raise InputError(f"{name}: write [[{key}]], with two brackets, above each one")
    for position, table in enumerate(tables, 1):
        try:
            yield msgspec.convert(table, kind)
        except msgspec.ValidationError as error:
            label = table.get("id") if isinstance(table, dict) else None
            raise InputError(f"{name}: {key} {label or f'number {position}'}: {error}{_choices(str(error))}") from None


def _rule_at(text: str, complaint: str) -> str:
    line = re.search(r"at line (\d+)", complaint)
    above = "\n".join(text.split("\n")[: int(line[1])]) if line else text
    named = re.search(r"""^id *= *["']([\w-]+)""", above.rpartition("\n[[")[2], re.MULTILINE)
    return f"rule {named[1]}: " if named else ""


def parse_rule_file(name: str, text: str) -> RuleFile:
    import tomli  # not needed while the built-in rules are cached

    try:
        document = tomli.loads(text)
    except (ValueError, RecursionError) as error:  # a number of thousands of digits is no TOMLDecodeError
        raise InputError(f"{name}: {_rule_at(text, str(error))}not valid TOML: {error}") from None
    if unknown := document.keys() - {"rule", "advice", "silence"}:
        raise InputError(f"{name}: unknown key {min(unknown)!r}; a rule file has [[rule]], [[advice]] and silence")
    silence = document.get("silence", [])
    if not isinstance(silence, list) or not all(isinstance(entry, str) for entry in silence):
        raise InputError(f"{name}: silence must be a list of rule ids")
    return RuleFile(
        name=name,
        rules=tuple(_tables(name, document, "rule", Rule)),
        advice=tuple(_tables(name, document, "advice", Advice)),
        silence=tuple(silence),
    )


def _check_servers(servers: tuple[str, ...]) -> None:
    if unknown := set(servers) - DIALECTS.keys():
        raise ValueError(f"unknown server {min(unknown)!r}; known are {', '.join(DIALECTS)}")


def _check_conditions(table: Rule | Advice) -> None:
    for condition in (*table.flags, *table.without_flags, *table.facts, *table.without_facts):
        patterns.compiled(condition.partition("=")[2])


def _check_rule(rule: Rule, needs_match: bool) -> None:
    if needs_match and not rule.patterns and not (rule.role == "finding" and (rule.flags or rule.facts)):
        raise ValueError("it has no `match`")
    if rule.role in ("cause", "vague", "fallback", "caught") and rule.category is None:
        raise ValueError("it has no `category`")
    if (rule.role == "caught") != bool(rule.shows_as):
        raise ValueError('`shows_as` and the role "caught" need each other')
    if rule.role not in ("noise", "wrapper", "knock-on", "death", "request") and not rule.title:
        raise ValueError("it has no `title`")
    _check_servers(rule.servers)
    _check_conditions(rule)
    for pattern in (rule.stack or "", rule.shows_as.replace("{name}", "name")):
        patterns.compiled(pattern)

    def matches(text: str) -> bool:
        lines = text.split("\n")
        return any(patterns.search(pattern, line.strip()) is not None for pattern in rule.patterns for line in lines)

    if matches(""):
        raise ValueError("its `match` matches every line")
    for example in rule.examples:
        if not matches(example):
            raise ValueError(f"it does not match its example {example!r}")
    for counterexample in rule.counterexamples:
        if matches(counterexample):
            raise ValueError(f"it matches its counterexample {counterexample!r}")


def _check_advice(advice: Advice, known_ids: set[str]) -> None:
    if not advice.rules and not advice.categories and not advice.message and not advice.near:
        raise ValueError("it needs `rules`, `categories`, `message` or `near`")
    if not advice.say and not advice.final and not advice.problem:
        raise ValueError("it has no `say`")
    if unknown := set(advice.rules) - known_ids:
        raise ValueError(f"there is no rule {min(unknown)!r}")
    _check_servers(advice.servers)
    _check_conditions(advice)
    for pattern in (advice.stack or "", advice.message, advice.near, advice.not_near, advice.problem):
        patterns.compiled(pattern)
    is_within("1", advice.versions)


def check_rule_file(file: RuleFile, known_ids: set[str], built_in: bool = False) -> None:
    """Compiling every pattern takes time, so the tests check the built-in files and start-up only the user's."""
    seen: set[str] = set()
    where = "silence"
    try:
        if unknown := set(file.silence) - known_ids:
            raise ValueError(f"there is no rule {min(unknown)!r} (`inferwatch rules` lists them)")
        for rule in file.rules:
            where = f"rule {rule.id}"
            if rule.id in seen:
                raise ValueError("its id is used twice")
            seen.add(rule.id)
            if unknown := set(rule.overrides) - known_ids:
                raise ValueError(f"it overrides {min(unknown)!r}, and there is no such rule")
            _check_rule(rule, needs_match=not built_in)
        for position, advice in enumerate(file.advice, 1):
            where = f"advice number {position}"
            _check_advice(advice, known_ids)
    except ValueError as error:
        raise InputError(f"{file.name}: {where}: {error}") from None


@cache
@cached_between_runs(tuple[RuleFile, ...])
def builtin_files() -> tuple[RuleFile, ...]:
    folder = os.path.dirname(__file__)
    files = []
    names = [*os.listdir(folder), *(f"advice/{name}" for name in os.listdir(os.path.join(folder, "advice")))]
    for name in sorted(name for name in names if name.endswith(".toml")):
        with open(os.path.join(folder, name), encoding="utf-8") as stream:
            files.append(parse_rule_file(name, stream.read()))
    return tuple(files)


@cache
def builtin_rules() -> RuleBook:
    return RuleBook(builtin_files())


def with_user_files(files: list[RuleFile]) -> RuleBook:
    if not files:
        return builtin_rules()
    known_ids = {rule.id for file in (*files, *builtin_files()) for rule in file.rules}
    for file in files:
        check_rule_file(file, known_ids)
    return RuleBook(builtin_files(), files)
