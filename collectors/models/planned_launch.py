"""Reads what `fit` needs of a launch that has not run: its model, its options and this machine."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from inferwatch.collectors.host.rootfs import checked_rootfs
from inferwatch.collectors.models.checkpoint import embedding_length, locate, read_config, read_tensors
from inferwatch.collectors.models.files import Files, Stored
from inferwatch.collectors.models.folder import hub_cache
from inferwatch.collectors.models.gguf import locate_gguf, read_gguf
from inferwatch.collectors.models.launch_file import read_launch_file
from inferwatch.core.dialects import DIALECTS
from inferwatch.core.errors import InputError
from inferwatch.core.events import HostRead
from inferwatch.core.launch.command_line import CommandLine
from inferwatch.core.launch.flags import spelled
from inferwatch.core.preflight.build import Build
from inferwatch.core.preflight.fit.advice import remedies
from inferwatch.core.preflight.fit.command import LLAMA, SGLANG, Command, Flags, flags_of_settings
from inferwatch.core.preflight.fit.config import Config, overridden
from inferwatch.core.preflight.fit.estimate import Estimate, estimate, estimate_for_unknown_release
from inferwatch.core.preflight.fit.llama.estimate import estimate_llama, llama_remedies
from inferwatch.core.preflight.fit.llama.options import flags_of_variables, read_llama_options, variables_by_flag
from inferwatch.core.preflight.fit.machine import Machine, this_machine
from inferwatch.core.preflight.fit.model import Model, describe_model
from inferwatch.core.preflight.fit.options import extends_cache, read_options, runs_on_cpu
from inferwatch.core.preflight.fit.sglang import estimate_sglang, read_sglang_options, sglang_remedies
from inferwatch.core.preflight.problem import Remedy


class Weighing(NamedTuple):
    """One model, with one server's options."""

    estimate: Callable[[Machine], Estimate]
    remedies: Callable[[Machine, Estimate], list[Remedy]]
    files: list[Stored]
    architecture: str = ""  # of a GGUF model


class PlannedLaunch:
    def __init__(self, command: Command, directory: Path, environment: Mapping[str, str], network: bool) -> None:
        self.command, self.directory, self.network = command, directory, network
        inherited = {name: value for name, value in environment.items() if name not in command.unset}
        self.environment = inherited | command.environment
        self.settings = self._read_settings()
        self.flags = flags = Flags(self._flag_values())
        self.name = flags.word("hf_repo") or flags.word("model")
        if flags.word("hf_token") not in ("", "True"):
            self.environment["HF_TOKEN"] = flags.word("hf_token")
        if command.kind == LLAMA:  # it has its own names for these
            own = {"HF_HUB_CACHE": "LLAMA_CACHE", "HF_ENDPOINT": "MODEL_ENDPOINT"}
            self.environment |= {usual: value for usual, name in own.items() if (value := self.environment.get(name))}

    def _read_settings(self) -> dict[str, object]:
        """Those of the file after --config."""
        given = self.command.flags
        if self.command.kind == LLAMA or "config" not in given:
            return {}
        if given["config"] == "True":
            raise Flags(given).refused("config", "a YAML file")
        return read_launch_file(self.directory / given["config"])

    def _flag_values(self) -> dict[str, str]:
        if self.command.kind == LLAMA:
            return flags_of_variables(self.environment) | self.command.flags
        return flags_of_settings(self.settings, self.command.kind) | self.command.flags

    @cached_property
    def flag_variables(self) -> dict[str, str]:
        """By flag, the variable that gives its value."""
        variables = variables_by_flag(self.environment) if self.command.kind == LLAMA else {}
        return {spelled(name): variable for name, variable in variables.items() if name not in self.command.flags}

    @cached_property
    def line(self) -> CommandLine:
        dialect = DIALECTS[self.command.kind]
        return CommandLine([dialect.programs[0], "serve", *self.command.arguments], dialect)

    def listed(self, flag: str) -> list[str]:
        """The values of a flag that takes several. The last time that it is given counts."""
        if typed := self.line.values_of(flag):
            return typed[-1]
        value = next((value for name, value in self.settings.items() if spelled(name) == flag), None) or []
        return [str(one) for one in value] if isinstance(value, list) else [str(value)]

    @property
    def asks_for_cpu(self) -> bool:
        if self.command.kind == LLAMA:
            return self.flags.word("device") == "none"
        return self.flags.word("device") == "cpu" or (self.command.kind != SGLANG and runs_on_cpu(self.environment))

    @property
    def download_folder(self) -> Path:
        named = self.flags.word("download_dir")
        return self.directory / os.path.expanduser(named) if named else hub_cache(self.environment)

    def places(self) -> list[Files]:
        if not self.name:
            raise InputError("the launch names no model: put it right after `serve`")
        revision, download_dir = self.flags.word("revision", "main"), self.flags.word("download_dir")
        return locate(self.name, revision, download_dir, self.directory, self.environment, self.network)

    def config(self) -> Config:
        settings, location = read_config(self.places())
        overrides = self.flags.table("json_model_override_args" if self.command.kind == SGLANG else "hf_overrides")
        if rope := self.flags.table("rope_scaling"):  # a flag of older releases
            overrides = {"rope_scaling": rope, **overrides}
        return Config(overridden(settings, overrides), location)

    def weighing(self, on_cpu: bool = False, build: Build | None = None) -> Weighing:
        flags, environment = self.flags, self.environment
        if self.command.kind == LLAMA:
            llama = read_llama_options(flags, environment)
            gguf, files = read_gguf(*locate_gguf(flags, self.directory, environment, self.network))
            estimated, mended = partial(estimate_llama, gguf, llama), partial(llama_remedies, gguf, llama)
            return Weighing(estimated, mended, files, gguf.architecture)
        if self.command.kind == SGLANG:
            sglang = read_sglang_options(flags, environment)
            model, files = self._checkpoint()
            return Weighing(partial(estimate_sglang, model, sglang), partial(sglang_remedies, model, sglang), files)
        on_cpu = on_cpu or self.asks_for_cpu
        is_extensible = False if on_cpu else extends_cache(build)
        options = read_options(flags, environment, bool(is_extensible))
        if on_cpu:
            options = replace(options, async_scheduling=False)
        model, files = self._checkpoint()
        estimated = partial(estimate, model, options)
        if is_extensible is None:
            estimated = partial(estimate_for_unknown_release, model, options, read_options(flags, environment, True))
        return Weighing(estimated, partial(remedies, model, options), files)

    def _checkpoint(self) -> tuple[Model, list[Stored]]:
        config = self.config()
        try:
            tensors, files = read_tensors(self.places())
        except InputError:
            if not any(place.safetensors_names() for place in self.places()):
                describe_model(config, {})  # a fault in the config says more than that there are no weights
            raise
        length = None if self.command.kind == SGLANG else embedding_length(self.places())
        return describe_model(config, tensors, length), files


def cpu_machine(host: HostRead | None) -> Machine:
    return replace(this_machine((), {}, host), is_cpu=True)


def read_machine(launch: PlannedLaunch, rootfs: str) -> Machine:
    from inferwatch.collectors.gpus.collector import read_gpus
    from inferwatch.collectors.host.collector import read_host

    rootfs = checked_rootfs(rootfs)
    if launch.asks_for_cpu:
        return cpu_machine(read_host(rootfs))
    return this_machine(read_gpus(rootfs).gpus, launch.environment, read_host(rootfs), launch.flags.word("device_ids"))
