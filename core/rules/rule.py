"""The two kinds of table in a rule file; docs/rules.md describes each key."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct

from inferwatch.core.launch.phases import Phase
from inferwatch.core.snapshot import Category

Role = Literal[
    "cause", "vague", "death", "knock-on", "wrapper", "fallback", "warning", "noise", "finding", "stuck", "request",
    "caught",
]  # fmt: skip
ASIDE_ROLES = ("finding", "stuck", "request", "caught")  # they take no part in deciding the state
# What the engine asks for when no line gives it a rule: a signal that ended a process, or something seen from outside.
Occasion = Literal[
    "SIGKILL", "SIGKILL-with-free-ram", "SIGSEGV", "SIGILL", "SIGBUS", "SIGABRT", "other-signal", "rank-gone",
    "server-gone", "exit-code", "oom-kill", "gpu-fault", "full-disk", "no-cause", "unknown-exception",
    "unknown-while-loading", "unknown-error",
]  # fmt: skip
Effect = Literal["ends-job", "cancels-job", "reports-signal", "shows-a-server", "warns"]
Guess = Literal["strong", "plain", "at-start", "if-deliberate"]


class Rule(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    id: Annotated[str, Meta(pattern=r"\A[a-z0-9][a-z0-9-]{0,63}\Z")]
    match: str | tuple[str, ...] = ()
    role: Role = "cause"
    category: Category | None = None
    fatal: bool = False
    priority: int = 0
    guess: Guess | None = None
    effect: Effect | None = None
    used_for: Occasion | None = None
    overrides: tuple[str, ...] = ()
    shows_as: str = ""
    servers: tuple[str, ...] = ()
    stack: str | None = None
    flags: tuple[str, ...] = ()
    without_flags: tuple[str, ...] = ()
    facts: tuple[str, ...] = ()
    without_facts: tuple[str, ...] = ()
    chosen_with: tuple[str, ...] = ()
    title: str = ""
    advice: tuple[str, ...] = ()
    source: str = ""
    examples: tuple[str, ...] = ()
    counterexamples: tuple[str, ...] = ()

    @property
    def patterns(self) -> tuple[str, ...]:
        return (self.match,) if isinstance(self.match, str) else self.match

    def __deepcopy__(self, memo: object) -> Rule:
        return self


class Advice(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    say: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()
    categories: tuple[Category, ...] = ()
    servers: tuple[str, ...] = ()
    phases: tuple[Phase, ...] = ()
    flags: tuple[str, ...] = ()
    without_flags: tuple[str, ...] = ()
    facts: tuple[str, ...] = ()
    without_facts: tuple[str, ...] = ()
    stack: str | None = None
    message: str = ""
    near: str = ""
    not_near: str = ""
    versions: str = ""
    report: str = ""
    problem: str = ""
    place: Literal["first", "third", "last"] | None = None
    explains: bool = False
    final: bool = False
    only: bool = False


class RuleFile(Struct, frozen=True, kw_only=True):
    name: str
    rules: tuple[Rule, ...] = ()
    advice: tuple[Advice, ...] = ()
    silence: tuple[str, ...] = ()
