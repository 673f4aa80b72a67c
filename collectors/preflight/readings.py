"""What the checks of one launch read. A reading is made once, by the first check that needs it."""

from __future__ import annotations

from contextlib import suppress
from functools import cache

from msgspec.structs import replace

from inferwatch.collectors.gpus.collector import read_gpus
from inferwatch.collectors.host.collector import read_host
from inferwatch.collectors.models.planned_launch import PlannedLaunch, Weighing, cpu_machine
from inferwatch.collectors.models.threads import once
from inferwatch.collectors.preflight.host import has_other_driver, read_ram
from inferwatch.collectors.preflight.native_server import NativeServer
from inferwatch.collectors.preflight.python_server import PythonServer
from inferwatch.core.errors import InputError
from inferwatch.core.events import Gpu, GpusRead
from inferwatch.core.preflight.build import Build
from inferwatch.core.preflight.cards import Layout, read_layout, taken_gpus, without_later_processes
from inferwatch.core.preflight.fit.machine import Machine, this_machine
from inferwatch.core.preflight.host import Ram
from inferwatch.core.preflight.problem import Foreseen
from inferwatch.core.preflight.servers import SERVERS

_SAFETENSORS_FORMATS = ("auto", "hf", "safetensors", "fastsafetensors", "runai_streamer")
_VENDORS = {"cuda": "nvidia", "rocm": "amd"}
_DRIVER_SECONDS = 60.0  # whoever runs the checks gives up sooner


class Readings:
    def __init__(self, launch: PlannedLaunch, described: Machine | None, rootfs: str, launched: float | None) -> None:
        """`described` takes the place of the cards here. `launched` is the time of a launch that has begun."""
        self.launch, self.described, self.rootfs, self.launched = launch, described, rootfs, launched
        self.kind, self.flags, self.environment = launch.command.kind, launch.flags, launch.environment
        self.server = SERVERS[self.kind]
        self.installed = once(self._find_server)
        self.build = once(self._read_build)
        self.gpus = once(self._read_gpus)
        self.machine = once(self._read_machine)
        self.weighing = once(self._weigh)
        self.estimate = once(lambda: self.weighing().estimate(self.machine()))
        self.runs_other_engine = once(self._runs_other_engine)
        self.refuses = cache(self._refuses)
        self._host = once(lambda: read_host(rootfs))

    @property
    def address(self) -> str:
        return self.flags.word("host") or self.server.default_host

    def is_on_cpu(self) -> bool:
        build = self.build()
        return self.described is None and (self.launch.asks_for_cpu or (build is not None and build.device == "cpu"))

    def has_file(self, name: str) -> bool:
        """Among the model's."""
        return any(place.size(name) for place in self.launch.places())

    def is_mistral_format(self) -> bool:
        """vLLM prefers it, and then needs none of the usual files."""
        return self.has_file("params.json")

    def _runs_other_engine(self) -> bool | None:
        """`sglang serve` hands a diffusion model to an engine with flags of its own. None if that cannot be told."""
        if not self.server.other_engines or "-m" in self.launch.command.program or self.build() is None:
            return False
        if not (isinstance(installed := self.installed(), PythonServer) and installed.has_other_engine()):
            return False
        with suppress(InputError):
            if self.has_file("model_index.json"):
                return True
            return False if self.has_file("config.json") else None
        return None

    def _refuses(self, name: str) -> bool:
        """Whether the installed release is known to have that one of the server's `refusals`."""
        return self.build() is not None and self.installed().refuses(name)

    def layout(self) -> Layout:
        return read_layout(self.kind, self.flags, self.environment, self.build())

    def taken_gpus(self) -> list[Gpu]:
        return taken_gpus(self.layout(), self.machine(), self.gpus().gpus)

    def ram(self) -> Ram:
        host = self._host()
        if host is None:
            raise InputError("/proc/meminfo cannot be read")
        ram = read_ram(host, self.rootfs)
        return ram if self.launched is None else ram._replace(available_bytes=ram.total_bytes)

    def _find_server(self) -> PythonServer | NativeServer:
        if not self.launch.command.program:
            raise InputError("a wrapper chooses which installation of the server runs")
        reader = PythonServer if self.server.package else NativeServer
        return reader(self.server, self.launch.command.program, self.environment)

    def _read_build(self) -> Build | None:
        try:
            return self.installed().build()._replace(has_other_driver=has_other_driver(self.environment))
        except InputError:
            return None

    def _read_gpus(self) -> GpusRead:
        """Those that this build could use."""
        if self.described or self.is_on_cpu():
            return GpusRead(time=0, gpus=())
        reading, build = read_gpus(self.rootfs, _DRIVER_SECONDS), self.build()
        vendor = _VENDORS.get(build.device) if build and build.is_complete else None
        gpus = [gpu for gpu in reading.gpus if vendor in (None, gpu.vendor)]
        if self.launched is not None:
            gpus = [without_later_processes(gpu, self.launched) for gpu in gpus]
        return replace(reading, gpus=tuple(gpus))

    def _read_machine(self) -> Machine:
        if self.described:
            return self.described
        host = self._host()
        if host and self.launched is not None:  # the launch has taken some already
            host = replace(host, available_bytes=host.total_bytes)
        machine = this_machine(self.gpus().gpus, self.environment, host, self.flags.word("device_ids"))
        machine = cpu_machine(host) if self.is_on_cpu() else machine
        if host is None:
            return machine
        ram = self.ram()
        total = ram.total_bytes + ram.swap_bytes
        return replace(machine, host_total_bytes=total, host_available_bytes=ram.available_bytes)

    def _weigh(self) -> Weighing:
        load_format = self.flags.word("load_format", "auto")
        if load_format not in _SAFETENSORS_FORMATS:
            raise InputError(f"fit does not model --load-format {load_format[:40]}")
        if "hf_config_path" in self.flags.values:
            raise InputError("fit does not model --hf-config-path")
        try:
            return self.launch.weighing(self.is_on_cpu(), self.build())
        except Foreseen as error:
            if error.problem.rule == "model-missing" and self.server.package and self.is_mistral_format():
                raise InputError(f"the model is in Mistral's own format, and {error}") from None
            raise
