"""A launch's flags and their values, against what the installed server takes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from inferwatch.collectors.preflight.native_server import NativeServer
from inferwatch.collectors.preflight.python_server import PythonServer
from inferwatch.collectors.preflight.readings import Readings
from inferwatch.core.dialects import DIALECTS
from inferwatch.core.errors import InputError
from inferwatch.core.launch.flags import spelled
from inferwatch.core.launch.json_flags import json_or_text
from inferwatch.core.preflight import combinations, flags, keys, limits, rope, values
from inferwatch.core.preflight.fit.command import VLLM
from inferwatch.core.preflight.fit.llama.options import CACHE_TYPES
from inferwatch.core.preflight.forms import Declared, form_problems
from inferwatch.core.preflight.problem import Problem, Remedy
from inferwatch.core.rules.meant_values import folded
from inferwatch.core.rules.versions import is_within

_CACHE_FLAGS = ("cache_type_k", "cache_type_v")
_NO_VALUE = ("", "True", "False")  # as switches are read


def flag_problems(read: Readings) -> Iterator[Problem]:
    for problem in _problems(read):
        if is_other := read.runs_other_engine():
            raise InputError("the model is one for the server's diffusion engine, which has other flags")
        yield replace(problem, certain=False) if is_other is None else problem


def _problems(read: Readings) -> Iterator[Problem]:
    command = read.launch.command
    yield from combinations.stray_words(command)
    yield from combinations.lacking_companions(read.kind, read.flags, read.refuses)
    if read.kind == VLLM:
        yield from combinations.small_batches(read.flags)
    installed = read.installed()
    known, is_complete = installed.flags(), not installed.plugins
    if not known.issuperset(read.server.known_flags) or {"omni", "model_type"} & read.flags.values.keys():
        raise InputError(f"those of {installed.name} could not be read from its files")
    release = build.release if (build := read.build()) else None
    yield from flags.unknown_flags(command, known, installed.name, is_complete, release, _rope_remedies(read, release))
    if isinstance(installed, NativeServer):
        yield from values.llama_value_problems(read.flags, read.refuses)
    else:
        yield from flags.removed_flags(command, installed.removed_flags(), known, installed.name)
        yield from flags.unknown_settings(read.kind, read.launch.settings, known, installed.name, is_complete)
        yield from _missing_modules(read, installed)
    if is_complete:
        for name in (name for name in read.flags.values if spelled(name) in known):
            yield from _form_problems(read, name)
            yield from _value_problems(read, name)


def _rope_remedies(read: Readings, release: str | None) -> dict[str, Remedy]:
    given = [name for name in rope.ROPE_FLAGS if name in read.launch.command.flags]
    if given and read.kind == VLLM and release and is_within(release, rope.RELEASES):
        with suppress(InputError):  # the advice then says what to write
            if remedy := rope.rope_remedy(read.flags, read.launch.config()):
                return dict.fromkeys(map(spelled, given), remedy)
    return {}


def _form_problems(read: Readings, name: str) -> Iterator[Problem]:
    """Of the command's own words. The server reads each time that a flag is given."""
    installed, command = read.installed(), read.launch.command
    forms = installed.forms if isinstance(installed, PythonServer) else None
    declared = forms.of(name) if forms else Declared("json") if name in read.server.json_flags else None
    if declared is None:
        return
    # We take no word for the value of a flag that is named like a switch, nor one that begins like a flag.
    looks_like_a_flag = any(word.startswith("-") and " " in word for word in command.arguments)
    may_have_one = DIALECTS[read.kind].is_switch(name) or looks_like_a_flag
    for words in (times := read.launch.line.values_of(spelled(name))):
        if words or not may_have_one:
            is_older = forms and words and declared.form == "json" and forms.takes_older_json(words[0])
            is_stray = declared.form == "switch" and not set(words).isdisjoint(command.arguments)
            is_sure = not is_older and (command.refuses_stray_words or not is_stray)
            yield from form_problems(name, words, declared, read.server.amounts, is_sure, is_once=len(times) == 1)


def _value_problems(read: Readings, name: str) -> Iterator[Problem]:
    installed, value = read.installed(), read.flags.word(name)
    has_plugin = name.endswith("_parser") and any("plugin" in one for one in read.flags.values)
    if value in _NO_VALUE or has_plugin:
        return
    if isinstance(installed, PythonServer) and isinstance(table := json_or_text(value), dict):
        known = installed.keys.of(spelled(name))
        known += [key.replace("_", "-") for key in known if name in read.server.dashed_keys]
        yield from _where_set(read, name, keys.unknown_keys(name, table, known, installed.name, DIALECTS[read.kind]))
        for key, word in ((key, word) for key, word in table.items() if isinstance(word, str)):
            words = installed.key_values(spelled(name), key)
            yield from _where_set(read, name, values.unknown_value(f"{name}.{key}", word, words, installed.name, True))
        return
    if isinstance(installed, PythonServer) and limits.is_a_number(value) and name in read.launch.command.flags:
        yield from limits.limit_problems(name, value, installed.limits(name))
    words = installed.values(name)
    if isinstance(installed, NativeServer) and name in _CACHE_FLAGS and not installed.may_have_type(value):
        words = list(CACHE_TYPES)
    if read.server.folds_values and folded(value) in map(folded, words):
        return
    is_used = name != "tool_call_parser" or read.kind != VLLM or read.flags.switch("enable_auto_tool_choice")
    yield from _where_set(read, name, values.unknown_value(name, value, words, installed.name, is_used))


def _where_set(read: Readings, name: str, problems: Iterable[Problem]) -> Iterator[Problem]:
    for problem in problems:
        # A file's value is refused even where the command overrides it.
        if name not in read.launch.command.flags and read.launch.settings:
            say = f"{problem.remedies[0].say[:-1]}, in the file that sets it."
            problem = replace(problem, remedies=(Remedy(say),))
        yield problem


def _missing_modules(read: Readings, installed: PythonServer) -> Iterator[Problem]:
    """Never certain, since a package may put a hook of its own on the import path."""
    for flag in map(spelled, read.server.import_flags):
        for found in filter(None, (re.match(r"(\w{1,80})[.:]", value) for value in read.launch.listed(flag))):
            if not installed.can_import(found[1]):
                remedy = Remedy(f"Install it, or put the folder that holds {found[1]}.py on PYTHONPATH.")
                title = f"{flag} imports {found[1]}, which was not found"
                yield Problem(rule="package-missing", certain=False, title=title, remedies=(remedy,))
