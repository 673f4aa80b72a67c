"""Advice that fits this launch."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from inferwatch.core.diagnosis.applicability import (
    current_value,
    helpful_parts,
    is_so_already,
    leaving_out,
    needed_changes,
    new_part,
)
from inferwatch.core.diagnosis.named_flags import without_choices
from inferwatch.core.diagnosis.premises import nodes_of, system_of
from inferwatch.core.diagnosis.vendors import vendor_of
from inferwatch.core.dialects import dialect_named
from inferwatch.core.dialects.dialect import Dialect
from inferwatch.core.launch.command_line import CommandLine, flag_name, is_checked_value
from inferwatch.core.launch.container_options import ContainerOptions
from inferwatch.core.launch.flags import is_set
from inferwatch.core.launch.phases import Phase
from inferwatch.core.matching import patterns
from inferwatch.core.matching.regex import regex
from inferwatch.core.privacy.inert import one_line
from inferwatch.core.rules.book import RuleBook, innermost_frame
from inferwatch.core.rules.changes import FLAG_NAME, VARIABLE_NAME, Change, as_keys, changes_in, rewritten
from inferwatch.core.rules.rule import Advice, Rule
from inferwatch.core.rules.versions import is_within, release_of
from inferwatch.core.snapshot import Fix, ServerView

MAX_ADVICE = 5
NEAR_FRAMES = 10
PLACEHOLDER = regex(r"\{([a-z_][\w.]{0,60})\}")
_NAMES = {"set": FLAG_NAME, "container": FLAG_NAME, "variable": VARIABLE_NAME, "unset": f"{FLAG_NAME}|{VARIABLE_NAME}"}
_ABOUT_GOING_BACK = regex(r"\bregression\b|\bearlier (?:version|release|image)\b")
_NEXT_STEP = regex(r"^(?:Or,?|Then) (\w)")


class Advised(NamedTuple):
    advice: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()


class Sentence(NamedTuple):
    text: str
    changes: tuple[Change, ...]  # none, if a value from the log is not fit for a command
    others: tuple[Sentence, ...] = ()  # later parts of the text, each a fix of its own

    def repeats(self, other: Sentence) -> bool:
        if self.changes:
            return any(set(self.changes) <= set(one.changes) for one in (other, *other.others))
        return self.text == other.text or all(_ABOUT_GOING_BACK.search(one.text) for one in (self, other))


def _without_or(text: str) -> str:
    """What it is an alternative to may be left out, and the screen sets its own "Or" before it."""
    return _NEXT_STEP.sub(lambda found: found[1].upper(), text)


class AdviceContext(Struct, frozen=True, dict=True):
    server: str | None
    phase: Phase | None
    flags: Mapping[str, str]
    facts: Mapping[str, str]
    stack: Sequence[str] = ()
    command: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    message: str = ""  # all that the error says, a line for each of its lines
    first_advice: tuple[str, ...] = ()  # worked out for this error, where no table could list it
    corrections: tuple[Sentence, ...] = ()  # of a value that the launch gave, which may be more than a mark can hold

    @classmethod
    def of(cls, view: ServerView) -> AdviceContext:
        own = {name.replace("_", "-") for name in dialect_named(view.kind).code.packages}
        installed = {f"installed.{name}": view.packages[name] for name in own if name in view.packages}
        return cls(view.kind, view.phase, view.flags, {**view.facts, **installed}, (), view.command, view.environment)

    def __hash__(self) -> int:
        return hash((self.server, self.phase, self.message, *self.flags.values(), *self.facts.values()))

    @property
    def dialect(self) -> Dialect:
        return dialect_named(self.server)

    @cached_property
    def container(self) -> ContainerOptions | None:
        return ContainerOptions.of(self.command)

    @cached_property
    def vendor(self) -> str | None:
        facts = {"platform": device} if (device := self.flags.get("device_config", "cuda")) != "cuda" else {}
        return vendor_of({**facts, **self.facts}, "\n".join([self.message, *self.stack]))

    @cached_property
    def system(self) -> str | None:
        return system_of(self.facts, self.environment, "\n".join([self.message, *self.stack]))

    @cached_property
    def nodes(self) -> str | None:
        return nodes_of(self.flags, self.facts, self.dialect)

    @cached_property
    def release(self) -> str | None:
        installed = (self.facts.get(f"installed.{name.replace('_', '-')}") for name in self.dialect.code.packages)
        return next(filter(None, map(release_of, (self.facts.get("version"), *installed))), None)

    def knowing(self, **facts: object) -> AdviceContext:
        known = {name.removesuffix("_2"): str(fact) for name, fact in facts.items() if fact is not None}
        return replace(self, facts={**self.facts, **known}) if known else self

    def value(self, name: str) -> str | None:
        if name.startswith("flag."):
            value = self.flags.get(name.removeprefix("flag."))
            return value if is_set(value) else None
        if name.startswith("--"):
            return current_value(name, self)
        if name.startswith("env."):
            return self.environment.get(name.removeprefix("env.")) or None
        return getattr(self, name) if name in ("phase", "vendor", "system", "nodes") else self.facts.get(name)

    def fill(self, template: str) -> str | None:
        """None when this launch has no value for one of its placeholders."""
        if any(self.value(name) is None for name in PLACEHOLDER.findall(template)):
            return None
        return one_line(PLACEHOLDER.sub(lambda found: one_line(self.value(found[1]) or "", 200), template))

    def title(self, template: str) -> str:
        return self.fill(template) or one_line(PLACEHOLDER.sub("…", template))

    def has(self, condition: str) -> bool:
        """For "name" or "name=PATTERN"."""
        name, _, pattern = condition.partition("=")
        value = self.value(name)
        return value is not None and patterns.search(pattern, value) is not None

    def has_any_flag(self, conditions: Iterable[str]) -> bool:
        return any(self.has(f"flag.{flag}") for flag in conditions)

    def meets(self, conditions: Advice | Rule) -> bool:
        return (
            all(self.has(f"flag.{flag}") for flag in conditions.flags)
            and not self.has_any_flag(conditions.without_flags)
            and all(map(self.has, conditions.facts))
            and not any(map(self.has, conditions.without_facts))
        )

    def calls_for(self, advice: Advice) -> dict[str, str] | None:
        """The groups of the advice's `message`; None unless its conditions on the launch hold."""
        holds = (
            (not advice.servers or self.server in advice.servers)
            and (not advice.phases or self.phase in advice.phases)
            and self.meets(advice)
            and (not advice.stack or innermost_frame(advice.stack, self.stack) is not None)
            and (not advice.near or self._is_near(advice.near))
            and not (advice.not_near and self._is_near(advice.not_near))
        )
        groups = patterns.search(advice.message, self.message) if holds else None
        if groups is None or not advice.versions:
            return groups
        # A message of its own shows a known issue well enough where the log has no version.
        is_affected = is_within(self.release, advice.versions) if self.release else bool(advice.message)
        return groups if is_affected else None

    @cached_property
    def _near_text(self) -> str:
        return "\n".join([without_choices(self.message), *self.stack[-NEAR_FRAMES:]])

    def _is_near(self, pattern: str) -> bool:
        return patterns.search(f"(?im){pattern}", self._near_text) is not None

    def _is_fit_for_a_command(self, change: Change) -> bool:
        values = (self.value(name) or "" for name in PLACEHOLDER.findall(change.value))
        is_named = re.fullmatch(_NAMES[change.kind], self.fill(change.name) or "", re.ASCII) is not None
        return is_named and all(map(is_checked_value, values))

    def _worded(self, changes: Sequence[Change], joint: str) -> str:
        """Keys go into the JSON that the user gave: as flags of their own, they would replace all of that."""
        flag, kind = changes[0].name.partition(".")[0], changes[0].kind
        are_its_keys = all(one.name.startswith(f"{flag}.") and one.kind == kind for one in changes)
        if not are_its_keys or f"given.{flag_name(flag, self.dialect)}" not in self.facts:
            return joint.join(map(str, changes))
        return f"{'without ' if kind == 'unset' else ''}{as_keys(changes)} in {flag}"

    def sentence(self, template: str) -> Sentence | None:
        """None when it lacks a value, or cannot help this launch."""
        templates = helpful_parts(template, self) if self.fill(template) is not None else []
        if not templates:
            return None
        lead, later = self._part(templates[0]), list(filter(None, map(self._part, templates[1:])))
        if lead is None:
            was_tried = all(is_so_already(change, self) for change in changes_in(templates[0]))
            if not (was_tried and later and later[0].changes and _NEXT_STEP.match(later[0].text)):
                return None
            lead, later = later[0], later[1:]
        text = " ".join(one.text for one in (lead, *later))
        return Sentence(_without_or(text), lead.changes, tuple(one for one in later if one.changes))

    def _part(self, template: str) -> Sentence | None:
        runs: list[list[Change]] = []
        unfit: list[Change] = []
        only_removes = all(change.kind == "unset" for change in changes_in(template))

        def write(marked: list[Change], joint: str) -> str:
            unfit.extend(one for one in marked if not self._is_fit_for_a_command(one))
            filled = [Change(one.kind, self.fill(one.name) or "", self.fill(one.value) or "") for one in marked]
            runs.append(needed_changes(leaving_out(filled, self) if only_removes else filled, self))
            is_grown = len(runs[-1]) > len(marked)
            return self._worded(runs[-1], " and " if is_grown else joint) if runs[-1] else ""

        # Values come last, so that none can pass for a mark.
        text = self.fill(rewritten(template, write))
        if not text or not all(runs):
            return None
        changes = (change for run in runs for change in run if self.container or change.kind != "container")
        return Sentence(text, () if unfit else tuple(changes))

    def _fix(self, say: str, changes: Sequence[Change]) -> Fix:
        settings = {change.name: change.value for change in changes if change.kind == "set"}
        unset = tuple(change.name for change in changes if change.kind == "unset")
        variables = {change.name: change.value for change in changes if change.kind == "variable"}
        container = {change.name: change.value for change in changes if change.kind == "container"}
        own = CommandLine.of_server(self.command, self.dialect)
        command = own.changed(settings, unset, variables, container) if own else None
        if not variables and command == tuple(self.command):  # what has to go comes from an image or a file
            command = None
        return Fix(say=say, set=settings, unset=unset, environment=variables, container=container, command=command)

    def gathered(self, sentences: Iterable[Sentence | None]) -> Advised:
        """The first few, each change once."""
        kept: list[Sentence] = []
        for sentence in filter(None, sentences):
            changed = {change.name for earlier in kept for one in (earlier, *earlier.others) for change in one.changes}
            text = _without_or(new_part(sentence.text, changed - {change.name for change in sentence.changes}))
            if text and not any(sentence.repeats(earlier) for earlier in kept):
                kept.append(Sentence(text, sentence.changes, tuple(one for one in sentence.others if one.text in text)))
            if len(kept) == MAX_ADVICE:
                break
        fixes = (self._fix(said.text, one.changes) for said in kept for one in (said, *said.others) if one.changes)
        return Advised(tuple(sentence.text for sentence in kept), tuple(fixes))

    def advised(self, templates: Iterable[str]) -> Advised:
        """Every sentence of advice passes through here or through `advise`, whoever gives it."""
        return self.gathered(map(self.sentence, templates))


_KNOWN_ISSUE, _FIRST, _FOR_RULE, _OWN, _FOR_CATEGORY, _THIRD_FOR_MESSAGE, _LAST = range(7)
# Facts that an explained failure does without.
_GUESSES = ("unusual_flags", "suspect_flag", "suspect", "own_remedy", "refusal")
_CORRECTING = Advice(say=(), only=True)
_UNKNOWN = ("unknown-exception", "unknown-error")


def _is_meant_for(advice: Advice, rule: Rule, launch: AdviceContext) -> bool:
    """Advice that names no rule and no category is for any error."""
    if advice.rules or advice.categories:
        return rule.id in advice.rules or rule.category in advice.categories
    return bool(launch.message)


def _turn(advice: Advice, rule: Rule) -> int:
    if advice.place == "third" and (advice.message or advice.near):
        return _THIRD_FOR_MESSAGE
    if advice.place:
        return _FIRST if advice.place == "first" else _LAST
    if advice.message:
        return _KNOWN_ISSUE if advice.report else _FIRST
    return _FOR_RULE if rule.id in advice.rules or advice.near or advice.report else _FOR_CATEGORY


def _said(advice: Advice, launch: AdviceContext) -> list[Sentence]:
    said = list(launch.corrections if advice is _CORRECTING else filter(None, map(launch.sentence, advice.say)))
    if said and advice.report:
        said[0] = said[0]._replace(text=f"{said[0].text} See {advice.report}")
    return said


def advise(rules: RuleBook, rule: Rule, launch: AdviceContext) -> Advised:
    """From the most particular to the least: for this message, this rule and launch, this rule, its category."""
    turns = [(_OWN, Advice(say=rule.advice))]
    turns += [(_KNOWN_ISSUE, Advice(say=launch.first_advice, only=True))] if launch.first_advice else []
    possible = rules.advice_messages.patterns_for(launch.message.encode(errors="replace"))
    turns += [
        (_turn(advice, rule), advice)
        for advice in rules.advice
        if advice.message in possible and _is_meant_for(advice, rule, launch)
    ]
    if launch.corrections:  # without a change, they yield to the tables for this message
        turns.append((_KNOWN_ISSUE if launch.corrections[0].changes else _FIRST, _CORRECTING))
    sentences: list[Sentence] = []
    is_final = is_known = is_recognised = False
    third = 2  # of several tables that ask for this place, the most particular gets it
    for turn, advice in sorted(turns, key=lambda pair: (pair[0], not pair[1].servers)):
        if turn == _OWN:  # that of an unknown error says that it is unknown
            is_skipped = launch.has("explained") or (is_recognised and rule.used_for in _UNKNOWN)
        else:
            is_skipped = is_final and advice.place != "last"
        if is_skipped or (groups := launch.calls_for(advice)) is None:
            continue
        said = _said(advice, launch.knowing(**groups))
        if advice.place == "third" and not is_known:
            sentences[third:third] = said
            third += len(said)
        else:
            sentences += said
        if said and advice.only:
            break
        if said and advice.explains:
            facts = {name: value for name, value in launch.facts.items() if name not in _GUESSES}
            launch = replace(launch, facts=facts).knowing(explained="yes")
        is_recognised = is_recognised or bool(said and advice.message)
        is_known = is_known or (turn == _KNOWN_ISSUE and bool(said))
        is_final = is_final or (advice.final and bool(said or not advice.say))
    return launch.gathered(sentences)
