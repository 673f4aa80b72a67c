"""Values that the installed server refuses, or reads otherwise than they were meant."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator

from inferwatch.core.launch.flags import spelled
from inferwatch.core.preflight.fit.command import Flags
from inferwatch.core.preflight.forms import remedies_of
from inferwatch.core.preflight.problem import Problem, Remedy
from inferwatch.core.rules.meant_numbers import meant_number
from inferwatch.core.rules.meant_values import meant_value
from inferwatch.core.rules.value_forms import writing

# llama-server reads a number as far as its digits go. Each flag has its unit, if any.
_READ_IN_PART = {
    **dict.fromkeys(("ctx_size", "batch_size", "ubatch_size", "fit_ctx", "temp", "top_p", "min_p"), ""),
    "cache_ram": "-mib",
}
_MOST_LISTED = 12


def choice_remedy(name: str, value: str, words: Collection[str]) -> Remedy:
    flag = spelled(name)
    if meant := meant_value(value, words):
        return remedies_of([writing(flag, meant)])[0]
    listed = ", ".join(sorted(words)) if len(words) <= _MOST_LISTED else "the values that the server's --help lists"
    return Remedy(f"Give {flag} one of {listed}.")


def unknown_value(flag: str, value: str, words: Collection[str], name: str, is_complete: bool) -> Iterator[Problem]:
    """`words` holds each of the flag's values. Where they are many, it may hold others too."""
    if words and value not in words:
        title = f"{name} has no {spelled(flag)} {value[:60]}"
        yield Problem(rule="bad-value", certain=is_complete, title=title, remedies=(choice_remedy(flag, value, words),))


def llama_value_problems(flags: Flags, refuses: Callable[[str], bool]) -> Iterator[Problem]:
    """`refuses` says whether the installed release has one of the server's `refusals`."""
    if flags.word("flash_attn") == "True" and refuses("flash-attn-alone"):
        remedy = Remedy("Write --flash-attn on.", {"--flash-attn": "on"})
        yield Problem(rule="bad-value", certain=True, title="--flash-attn takes on, off or auto", remedies=(remedy,))
    for name, unit in _READ_IN_PART.items():
        flag, found = spelled(name), re.fullmatch(r"(\d{1,9})[,a-zA-Z].{0,20}", flags.word(name), re.ASCII)
        if found and (meant := meant_number(flag + unit, found[0], is_whole=False)) and meant != found[1]:
            title = f"llama-server reads {flag} {found[0]} as {found[1]}"
            yield Problem(rule="bad-value", certain=False, title=title, remedies=remedies_of([writing(flag, meant)]))
