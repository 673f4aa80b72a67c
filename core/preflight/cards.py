"""The cards that a launch would take: enough of them, free, sound, and able to reach each other."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from inferwatch.core.events import Gpu, GpuProcess
from inferwatch.core.formatting import format_bytes
from inferwatch.core.preflight.build import Build
from inferwatch.core.preflight.fit.command import LLAMA, SGLANG, VLLM, Flags
from inferwatch.core.preflight.fit.estimate import held_card, too_few_cards
from inferwatch.core.preflight.fit.machine import Machine
from inferwatch.core.preflight.fit.options import extends_cache, read_options
from inferwatch.core.preflight.fit.sglang import read_sglang_options
from inferwatch.core.preflight.problem import Outcome, Problem, Remedy, Unchecked

_MOST_HOLDERS = 3
_NOTABLE_BYTES = 256 << 20


class Layout(NamedTuple):
    """What the flags say of the workers on this node, whatever the model."""

    workers: int | None  # None where other nodes take an unknown part of them
    tensor_ranks: int = 1
    first_card: int = 0
    free_share: float = 0.0  # of each card, without which the server does not start


def read_layout(kind: str, flags: Flags, environment: Mapping[str, str], build: Build | None) -> Layout:
    if kind == VLLM:
        options = read_options(flags, environment, extends_cache(build) is not False)
        is_elsewhere = options.spans_nodes or flags.word("distributed_executor_backend") == "external_launcher"
        return Layout(
            None if is_elsewhere else options.workers, options.tensor_parallel_size, 0, options.share_needed_free
        )
    if kind == SGLANG:
        sglang = read_sglang_options(flags, environment)
        return Layout(sglang.local_workers, sglang.shared.tensor_parallel_size, sglang.first_card)
    return Layout(None)


def taken_gpus(layout: Layout, machine: Machine, gpus: Sequence[Gpu]) -> list[Gpu]:
    by_key = {gpu.key: gpu for gpu in gpus}
    return [by_key[card.key] for card in machine.cards[layout.first_card :][: layout.workers] if card.key in by_key]


def without_later_processes(gpu: Gpu, launched: float) -> Gpu:
    """The card as it was before a launch that has begun. What cannot be dated may be that launch's own."""
    earlier = tuple(process for process in gpu.processes if process.started and process.started < launched - 2)
    instances = tuple(replace(instance, used_bytes=0) for instance in gpu.instances)
    return replace(gpu, processes=earlier, used_bytes=sum(one.used_bytes or 0 for one in earlier), instances=instances)


def no_card(kind: str, build: Build | None, gpus: Sequence[Gpu], notes: Sequence[str], is_sure: bool) -> Outcome:
    """`is_sure` that the drivers have answered, and that the launch needs its cards on this node."""
    why = " ".join(filter(None, notes)).removeprefix("no GPU found: ").rstrip(".") or "none was found"
    if kind == LLAMA or build is None or build.device not in ("cuda", "rocm") or build.has_other_driver:
        return Unchecked("the cards", why)
    choice = "Name a card of this machine in the variable that selects them, or unset it."
    driver = "Launch it where there is a card and its driver; a container needs --gpus all, or its devices."
    elsewhere = Remedy("To check it against the cards of another machine, give check --gpu-memory, as in 2x80GiB.")
    return Problem(
        rule="no-card",
        certain=is_sure and build.is_complete,
        title=f"{build.name} was built for {'CUDA' if build.cuda else 'ROCm'}, and would get no card: {why}",
        remedies=(Remedy(choice),) if gpus else (Remedy(driver), elsewhere),
    )


def shortages(kind: str, layout: Layout, machine: Machine) -> Iterator[Problem]:
    """Those that need no model. Where there is one, `fit` finds them too, with changes that it has tried."""
    if layout.workers and (needed := layout.first_card + layout.workers) > len(machine.cards):
        flag = "--tp-size" if kind == SGLANG else "--tensor-parallel-size"
        ranks = layout.tensor_ranks * (len(machine.cards) - layout.first_card) // layout.workers
        ranks = next((count for count in range(ranks, 0, -1) if layout.tensor_ranks % count == 0), 0)
        fewer = Remedy(f"Start with {flag} {ranks}, if the model fits so.", {flag: str(ranks)})
        remedy = fewer if ranks else Remedy("Lower the parallel sizes until their product is the number of cards.")
        yield Problem(
            rule="too-few-cards", certain=True, title=too_few_cards(needed, machine).reason or "", remedies=(remedy,)
        )
    elif layout.workers and (held := held_card(machine.cards[: layout.workers], layout.free_share)):
        share = int(100 * min(card.free_bytes / card.total_bytes for card in machine.cards[: layout.workers]) - 1) / 100
        flags = {"--gpu-memory-utilization": f"{share:g}"}
        lower = [Remedy(f"Start with --gpu-memory-utilization {share:g}, if the model fits so.", flags)]
        yield Problem(
            rule="card-held", certain=True, title=held.reason or "", remedies=tuple(lower if share >= 0.1 else ())
        )


def holders(gpus: Sequence[Gpu]) -> tuple[Remedy, ...]:
    held: dict[int, tuple[GpuProcess, int]] = {}
    for process in (process for gpu in gpus for process in gpu.processes):
        held[process.pid] = process, held.get(process.pid, (process, 0))[1] + (process.used_bytes or 0)
    largest = sorted(held.values(), key=lambda pair: -pair[1])[:_MOST_HOLDERS]
    named = [f"{_named(process)} holds {format_bytes(size)}" for process, size in largest if size >= _NOTABLE_BYTES]
    who = "; ".join(named) or "what holds it cannot be seen from here"
    return (Remedy(f"Free the memory, or wait for it: {who}."),)


def _named(process: GpuProcess) -> str:
    details = ", ".join(filter(None, (process.title, process.user and f"user {process.user}")))
    return f"pid {process.pid} ({details})" if details else f"pid {process.pid}"


def health_problems(gpus: Sequence[Gpu]) -> Iterator[Problem]:
    for gpu in gpus:
        if gpu.status == "lost" or gpu.recovery:
            cure = gpu.recovery or "reset"
            remedy = Remedy("Reboot the machine." if cure == "reboot" else "Reset the card, or reboot the machine.")
            title = f"the card at {gpu.key} {'has left the bus' if gpu.status == 'lost' else f'needs a {cure}'}"
            yield Problem(rule="card-faulty", certain=False, title=title, remedies=(remedy,))


def peer_problems(layout: Layout, gpus: Sequence[Gpu], environment: Mapping[str, str]) -> Iterator[Outcome]:
    """NCCL finds this out itself, and goes through the host."""
    if layout.tensor_ranks < 2 or len(gpus) < 2 or environment.get("NCCL_P2P_DISABLE") == "1":
        return
    if any(gpu.health.without_peer_access is None for gpu in gpus):
        yield Unchecked("peer-to-peer", "the driver does not say which cards reach each other")
    groups = [gpus[start : start + layout.tensor_ranks] for start in range(0, len(gpus), layout.tensor_ranks)]
    pairs = ((one, other) for group in groups for one in group for other in group)
    for one, other in pairs:
        if other.vendor_index in (one.health.without_peer_access or ()):
            title = (
                f"cards {one.vendor_index} and {other.vendor_index} have no peer-to-peer access, "
                "so tensor parallelism goes through the host and is slower"
            )
            say = "If the start hangs, use NCCL_P2P_DISABLE=1 --disable-custom-all-reduce."
            remedy = Remedy(say, {"--disable-custom-all-reduce": ""}, environment={"NCCL_P2P_DISABLE": "1"})
            yield Problem(rule="no-peer-access", certain=False, title=title, remedies=(remedy,))
            return


def dtype_problems(kind: str, flags: Flags, gpus: Sequence[Gpu]) -> Iterator[Problem]:
    old = [gpu for gpu in gpus if gpu.vendor == "nvidia" and float(gpu.health.capability or 8) < 8]
    if old and kind != LLAMA and flags.word("dtype") == "bfloat16":
        title = f"bfloat16 needs compute capability 8.0, and the {old[0].name or 'card'} has {old[0].health.capability}"
        remedy = Remedy("Start with --dtype half.", {"--dtype": "half"})
        yield Problem(rule="dtype-refused", certain=kind == VLLM, title=title, remedies=(remedy,))
