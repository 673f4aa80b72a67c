"""Each check of a launch: what it has to read, and which rule of `core.preflight` judges that."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from inferwatch.collectors.gpus.collector import NO_GPU
from inferwatch.collectors.models.checkpoint import read_json
from inferwatch.collectors.models.files import refuse_pointer
from inferwatch.collectors.models.folder import Folder, repository_folder
from inferwatch.collectors.models.planned_launch import Weighing
from inferwatch.collectors.preflight import host as this_host
from inferwatch.collectors.preflight.launch_flags import flag_problems
from inferwatch.collectors.preflight.named_files import file_problems
from inferwatch.collectors.preflight.python_server import PythonServer
from inferwatch.collectors.preflight.readings import Readings
from inferwatch.collectors.preflight.toolchain import check_compiler
from inferwatch.core.dialects import DIALECTS
from inferwatch.core.errors import InputError
from inferwatch.core.launch.flags import whole_number
from inferwatch.core.preflight import architecture, build, cards, host, packages, variables
from inferwatch.core.preflight.checkpoint_flags import checkpoint_flag_problems
from inferwatch.core.preflight.fit.command import LLAMA, VLLM
from inferwatch.core.preflight.fit.estimate import Estimate
from inferwatch.core.preflight.fit.machine import Machine
from inferwatch.core.preflight.fit.options import read_options
from inferwatch.core.preflight.problem import Outcome, Problem, Remedy, Unchecked

Check = Callable[[], Iterable[Outcome]]
_VOCABULARY = re.compile(r"tokenizer(?!_config)|tokenization|vocab|tekken|tiktoken|\.model|\.spm")


def checks_of(read: Readings) -> dict[str, Check]:
    """By name, in the order of the report. Where two find the same kind of problem, the first one's stands."""
    checks: dict[str, Callable[[Readings], Iterable[Outcome]]] = {
        "the flags": flag_problems,
        "the variables": _check_variables,
        "the packages": _check_packages,
        "the architecture": _check_architecture,
        "the model's files": _check_files,
        "the files that flags name": file_problems,
        "the driver and the kernels": _check_build,
        "the compiler": check_compiler,
        "the fit": _check_fit,
        "the cards": _check_cards,
        "the RAM": _check_ram,
        "the disk": _check_disk,
        "/dev/shm": _check_shm,
        "the port": _check_port,
        "the cores": _check_cores,
        "the proxy": lambda read: host.proxy_problems(read.kind, read.flags, read.address, read.environment),
    }
    return {name: partial(check, read) for name, check in checks.items()}


def _check_variables(read: Readings) -> Iterator[Outcome]:
    yield from variables.port_variable_problems(read.kind, read.environment)
    if any(name.endswith("_SOCKET_IFNAME") for name in read.environment):
        workers = read.layout().workers
        yield from variables.interface_problems(read.kind, workers, read.environment, this_host.interface_names())


def _check_packages(read: Readings) -> Iterator[Outcome]:
    if read.server.package and isinstance(installed := read.installed(), PythonServer):
        demands = (*installed.demands(), *installed.extra_demands(read.flags))
        yield from packages.package_problems(demands, installed.version_of, installed.python, installed.pip)


def _check_architecture(read: Readings) -> Iterator[Outcome]:
    installed = read.installed()
    if isinstance(installed, PythonServer):
        if read.is_mistral_format():
            raise InputError("the model is in Mistral's own format")
        config, known = read.launch.config(), installed.models()
        yield from architecture.architecture_problems(config, read.flags, known)
        if not read.flags.word("quantization"):  # which can take a checkpoint over
            yield from architecture.quantisation_problems(config, known, installed.knows_quantisation)
        if not installed.plugins:
            yield from checkpoint_flag_problems(config, read.flags, read.has_file)
    elif not installed.knows_architecture(name := read.weighing().architecture):
        yield architecture.gguf_architecture_problem(name, installed.name)


def _check_files(read: Readings) -> Iterator[Outcome]:
    files = read.weighing().files
    if error := next(filter(None, (file.truncation() for file in files)), None):
        raise error
    has_own_tokenizer = any(name.startswith(("tokenizer", "skip_tokenizer")) for name in read.flags.values)
    if read.kind != LLAMA and not has_own_tokenizer and isinstance(place := files[0].place, Folder):
        refuse_pointer(place, "tokenizer.json", place.read_start("tokenizer.json", 64) or b"")  # too long to parse
        read_json([place], "tokenizer_config.json")
        if os.path.isdir(read.launch.name) and not any(map(_VOCABULARY.search, os.listdir(place.path))):
            remedy = Remedy("Copy the tokenizer's files from the base model, or name that model as the tokenizer.")
            title = f"{place.path}: holds no tokenizer"
            yield Problem(rule="model-missing", certain=False, title=title, remedies=(remedy,))


def _check_build(read: Readings) -> Iterator[Outcome]:
    if read.described:
        raise InputError("--gpu-memory describes only the cards' sizes")
    if gpus := read.gpus().gpus:
        installed, found = read.installed(), read.build()
        assert found is not None
        yield from build.driver_problems(found, gpus)
        if found.cuda or found.device == "rocm":
            yield from build.kernel_problems(found, list(installed.kernels()), read.taken_gpus(), read.environment)
        elif read.kind != LLAMA:
            raise InputError(f"{found.name} was built for neither CUDA nor ROCm")


def _check_fit(read: Readings) -> Iterator[Outcome]:
    weighing, machine, found = read.weighing(), read.machine(), read.estimate()
    if found.fits is None and not (machine.is_cpu and read.kind == VLLM):
        yield Unchecked("the fit", found.reason or "")
    elif found.fits is False:
        rule, remedies = _explained(read, found, weighing, machine)
        title = f"{read.launch.name} does not fit: {found.reason}" if found.rule == "may-not-fit" else found.reason
        is_sure = found.certain and not _may_get_round(read, found.rule)
        yield Problem(rule=rule, certain=is_sure, title=title or "", remedies=remedies)


def _may_get_round(read: Readings, rule: str) -> bool:
    """Older vLLM takes cards from a Ray cluster unasked, and some backends of llama.cpp borrow from the host."""
    if rule == "too-few-cards":
        return "use_ray" in read.flags.values or this_host.has_ray_cluster(read.environment)
    found = read.build()
    return read.kind == LLAMA and rule == "may-not-fit" and not (read.described or (found and found.cuda))


def _explained(read: Readings, found: Estimate, weighing: Weighing, machine: Machine) -> tuple[str, tuple[Remedy, ...]]:
    remedies = tuple(weighing.remedies(machine, found))
    if found.rule == "host-ram":
        return found.rule, (*(one for one in remedies if one.is_a_change), host.ram_remedy(read.ram(), found))
    emptied = replace(machine, cards=tuple(replace(card, used_bytes=0) for card in machine.cards))
    if found.rule == "card-held" or (found.rule == "may-not-fit" and weighing.estimate(emptied).fits):
        return "card-held", (*(one for one in remedies if one.is_a_change), *cards.holders(read.taken_gpus()))
    return found.rule, remedies


def _check_cards(read: Readings) -> Iterator[Outcome]:
    if read.is_on_cpu():
        return
    reading, machine, layout = read.gpus(), read.machine(), read.layout()
    yield from cards.health_problems(reading.gpus)
    if not machine.cards:
        if unread := next((gpu for gpu in reading.gpus if gpu.status == "stale" or not gpu.total_bytes), None):
            raise InputError(unread.detail or f"the size of {unread.key} cannot be read")
        is_read = all(gpu.status == "ok" and not gpu.instances for gpu in reading.gpus)
        is_sure = is_read and reading.note in ("", NO_GPU) and layout.workers is not None
        yield cards.no_card(read.kind, read.build(), reading.gpus, (reading.note, *machine.notes), is_sure)
        return
    for problem in cards.shortages(read.kind, layout, machine):
        more = cards.holders(read.taken_gpus()) if problem.rule == "card-held" else ()
        yield replace(problem, certain=not _may_get_round(read, problem.rule), remedies=(*problem.remedies, *more))
    yield from cards.peer_problems(layout, read.taken_gpus(), read.environment)
    yield from cards.dtype_problems(read.kind, read.flags, read.taken_gpus())


def _check_ram(read: Readings) -> Iterator[Outcome]:
    found, ram = read.estimate(), read.ram()
    problems = list(host.ram_problems(read.kind, found, ram))
    if read.kind == VLLM and read.is_on_cpu():
        options = read_options(read.flags, read.environment)
        problems[:0] = host.cpu_cache_problems(options, found, ram, read.environment)
    elif read.kind == LLAMA and problems:
        changes = read.weighing().remedies(read.machine(), replace(found, fits=False))
        changes = [one for one in changes if "--ctx-size" in one.set or "--cache-type-k" in one.set]
        problems = [replace(one, remedies=(*changes, *one.remedies)) for one in problems]
    for problem in sorted(problems, key=lambda problem: not problem.certain)[:1]:
        yield replace(problem, certain=problem.certain and read.described is None)  # it may run elsewhere


def _check_disk(read: Readings) -> Iterator[Outcome]:
    files = read.weighing().files
    if all(file.place.is_local for file in files):
        return
    root = read.launch.download_folder.absolute()
    blobs = repository_folder(root, read.launch.name.partition(":")[0]) / "blobs"
    need = sum(file.whole_bytes for file in files) - sum(blob.stat().st_size for blob in blobs.glob("*"))
    folder = next(folder for folder in (blobs, *blobs.parents) if os.path.isdir(folder))
    yield from host.disk_problems(read.kind, str(root), need, this_host.free_bytes(folder), os.access(folder, os.W_OK))


def _check_shm(read: Readings) -> Iterator[Outcome]:
    layout, executor = read.layout(), read.flags.word("distributed_executor_backend")
    is_vllm_on_cpu = read.kind == VLLM and read.is_on_cpu() and "VLLM_ENABLE_V1_MULTIPROCESSING" not in read.environment
    has_queues = layout.tensor_ranks > 1 or is_vllm_on_cpu
    if has_queues or (layout.workers or 1) > 1:
        is_enforced = read.refuses("small-shm") and has_queues and executor in ("", "mp") and layout.workers is not None
        folder = next(filter(os.path.isdir, (Path(read.rootfs, "dev/shm"), Path("/dev/shm"))), None)
        if folder is None:
            raise InputError("there is no such folder")
        yield from host.shm_problems(this_host.free_bytes(folder), is_enforced)


def _check_port(read: Readings) -> Iterator[Outcome]:
    given, name = read.flags, read.address
    if given.word("uds") or given.switch("headless") or name.endswith(".sock") or given.word("node_rank", "0") != "0":
        return
    port = whole_number(given.word("port", str(DIALECTS[read.kind].default_port)))
    if port is None or port > 65535:
        expected = "a number up to 65,535"
        raise given.wrong("port", expected) if read.kind == LLAMA else given.refused("port", expected, "whole")
    yield from port_problems(name, port, read.launched, is_sure=True)


def _check_cores(read: Readings) -> Iterator[Outcome]:
    return host.core_problems(read.kind, read.flags, read.layout().workers, this_host.read_cores(read.rootfs))


def port_problems(name: str, port: int, launched: float | None, is_sure: bool) -> Iterator[Problem]:
    address = this_host.numeric_address(name)
    if address and is_sure and name != "localhost" and this_host.is_foreign(address):
        yield host.foreign_address(name)
    elif listener := this_host.read_listener(address or "0.0.0.0", port, launched):
        yield host.port_taken(port, listener, is_sure and address is not None)
