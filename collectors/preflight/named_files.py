"""The files besides the model that a launch's flags name: adapters, templates, projectors, keys."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from inferwatch.collectors.models.checkpoint import ADAPTER_CONFIG, read_header, read_json
from inferwatch.collectors.models.files import broken, first_holder
from inferwatch.collectors.models.folder import Folder
from inferwatch.collectors.models.gguf import read_gguf_header_at
from inferwatch.collectors.preflight.readings import Readings
from inferwatch.core.errors import InputError
from inferwatch.core.launch.flags import spelled
from inferwatch.core.preflight.adapters import adapter_path, adapter_problems, unnamed_adapters, width_problems
from inferwatch.core.preflight.fit.command import VLLM, Flags
from inferwatch.core.preflight.fit.config import Config
from inferwatch.core.preflight.fit.tensors import Tensor
from inferwatch.core.preflight.problem import Foreseen, Problem, Remedy

_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin", "adapter_model.pt")


def file_problems(read: Readings) -> Iterator[Problem]:
    for flag in read.server.file_flags:
        is_read = (not flag.only_with or flag.only_with in read.flags.values) and flag.not_with not in read.flags.values
        if not is_read or not re.fullmatch(flag.pattern, path := _value(read.flags, flag.name)):
            continue
        if not os.path.exists(path):
            yield replace(_missing(path, spelled(flag.name.partition(".")[0])), certain=flag.is_fatal)
        elif flag.name == "api_key_file" and os.path.isfile(path) and not os.path.getsize(path):
            remedy = Remedy("Write a key into it, one to a line.")
            yield Problem(rule="bad-value", certain=False, title=f"{path}: holds no key", remedies=(remedy,))
        elif flag.is_gguf:
            try:
                read_gguf_header_at(Path(path))
            except Foreseen as error:
                yield error.problem
    if read.kind == VLLM and not read.flags.switch("headless"):
        yield from _adapter_problems(read)


def _value(flags: Flags, name: str) -> str:
    flag, _, key = name.partition(".")
    value = flags.table(flag).get(key, "") if key else flags.word(flag)
    return value if isinstance(value, str) and value != "True" else ""  # as a flag without a value is read


def _missing(path: str, flag: str) -> Problem:
    remedy = Remedy(f"Correct the path after {flag}.")
    return Problem(rule="file-missing", certain=True, title=f"{path}: no such file", remedies=(remedy,))


def _adapter_problems(read: Readings) -> Iterator[Problem]:
    configs, values = [], read.launch.listed("--lora-modules")
    yield from unnamed_adapters(values)
    for path in map(os.path.expanduser, map(adapter_path, values)):
        try:
            if os.path.isdir(path):
                configs.append(_read_adapter(folder := Folder(Path(path))))
                if folder.size(_ADAPTER_WEIGHTS[0]):
                    yield from width_problems(configs[-1], _read_tensors(folder), _model_width(read))
            elif os.path.isabs(path):  # anything else may be on the hub
                yield replace(_missing(path, "--lora-modules"), certain=read.refuses("bad-adapter"))
        except Foreseen as error:
            yield replace(error.problem, certain=read.refuses("bad-adapter"))
    if configs:
        yield from adapter_problems(configs, read.flags, read.refuses)


def _model_width(read: Readings) -> int | None:
    with suppress(InputError):  # another check reports it
        return read.launch.config().language_model().count("hidden_size")
    return None


def _read_tensors(folder: Folder) -> dict[str, Tensor]:
    tensors, file = read_header([folder], _ADAPTER_WEIGHTS[0])
    if error := file.truncation():
        raise error
    return tensors


def _read_adapter(folder: Folder) -> Config:
    found = read_json([folder], ADAPTER_CONFIG)
    if found is None:
        raise broken(folder, ADAPTER_CONFIG, "model-missing", "no such file")
    if not any(folder.path.glob("*.tensors")):  # Tensorizer's
        first_holder([folder], next(filter(folder.size, _ADAPTER_WEIGHTS), _ADAPTER_WEIGHTS[0]), 64)
    return Config(*found)
