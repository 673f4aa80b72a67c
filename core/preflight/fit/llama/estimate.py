"""A launch of llama-server set against one machine, and the changes that make it fit."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from inferwatch.core.formatting import format_bytes
from inferwatch.core.launch.flags import spelled
from inferwatch.core.preflight.fit.advice import MOST_ADVICE, SHORTEST_USEFUL_CONTEXT
from inferwatch.core.preflight.fit.estimate import Estimate, Load, Verdict
from inferwatch.core.preflight.fit.llama.model import LlamaModel
from inferwatch.core.preflight.fit.llama.options import ALL_LAYERS, CACHE_TYPES, LlamaOptions
from inferwatch.core.preflight.fit.llama.placement import CELLS_STEP, MIB, place, slot_tokens, token_bytes
from inferwatch.core.preflight.fit.machine import Machine
from inferwatch.core.preflight.fit.overhead import Range
from inferwatch.core.preflight.problem import Remedy, as_words

_LOW, _TYPICAL, _HIGH = range(3)
_PROCESS_BYTES = Range(20 * MIB, 150 * MIB, 600 * MIB)
_BLOCK_ELEMENTS = 32  # of each quantised cache type
_CONTEXT_WHEN_OFFLOADING = 8192


def _largest(most: int, holds: Callable[[int], bool]) -> int:
    """The largest number from 1 to `most` for which it holds; 0 if there is none."""
    return bisect_left(range(1, most + 1), True, key=lambda number: not holds(number))


def _is_quantised(cache_type: str) -> bool:
    return CACHE_TYPES[cache_type] < CACHE_TYPES["f16"]


class _Launch:
    def __init__(self, model: LlamaModel, options: LlamaOptions, machine: Machine) -> None:
        self.model, self.options, self.machine = model, options, machine
        chosen = range(len(machine.cards)) if options.devices is None else options.devices
        self.cards = [machine.cards[number] for number in dict.fromkeys(chosen) if number < len(machine.cards)]
        self.most_layers = len(model.layers) + 1
        self.context = options.ctx_size or model.trained_context or options.fit_ctx
        self.layers = self.most_layers if options.n_gpu_layers is None else min(options.n_gpu_layers, self.most_layers)
        self.adjusted: list[str] = []
        if options.fit and not self.holds(self.layers, self.context):
            self._adjust()

    def _adjust(self) -> None:
        """llama-server's --fit: of what the user has left open, it gives up context first, and then layers."""
        options = self.options
        if options.ctx_size is None and self.context > options.fit_ctx:
            self.context = max(options.fit_ctx, self.longest(self.layers, _HIGH, self.context))
            self.adjusted.append(f"shortens the context to about {self.context:,} tokens")
        is_open = options.n_gpu_layers is None and not (options.tensor_split or options.overrides or options.n_cpu_moe)
        if is_open and self.cards and not self.holds(self.layers, self.context):
            self.layers = _largest(self.most_layers, lambda layers: self._cards_hold(layers, self.context, _HIGH))
            share = 1 - self.layers / self.most_layers
            self.adjusted.append(f"keeps about {share:.0%} of the layers on the host, which is much slower")

    def loads(self, layers: int, context: int) -> list[Load]:
        return place(self.model, self.options, self.cards, layers, context)

    def host_need(self, host: Load) -> Range:
        """Mapped weights are page cache: with too little RAM for them it is slow, but it runs."""
        fixed = (host.cache_bytes or 0) + (host.weights_bytes if self.options.pinned else 0)
        mapped = 0 if self.options.pinned else host.weights_bytes
        low, typical, high = (fixed + graph + own for graph, own in zip(host.overhead, _PROCESS_BYTES, strict=True))
        return Range(low, typical + mapped, high + mapped)

    def _cards_hold(self, layers: int, context: int, end: int) -> bool:
        return all(_spare(load, end) >= 0 for load in self.loads(layers, context)[:-1])

    def holds(self, layers: int, context: int, end: int = _TYPICAL) -> bool:
        *cards, host = self.loads(layers, context)
        ram = self.machine.host_total_bytes
        if ram and not self.options.pinned:  # the disk stands in for RAM that mapped weights do not get
            host = replace(host, weights_bytes=min(host.weights_bytes, ram // 2))
        return all(_spare(load, end) >= 0 for load in cards) and (ram is None or self.host_need(host)[end] <= ram)

    def longest(self, layers: int, end: int, most: int) -> int:
        steps = _largest(-(-most // CELLS_STEP), lambda steps: self.holds(layers, steps * CELLS_STEP, end))
        return min(most, steps * CELLS_STEP)

    def refusal(self) -> tuple[str, dict[str, str]] | None:
        """Why it cannot make this cache, and flags with which it can."""
        options = self.options
        if not any(layer.key_elements for layer in self.model.layers):
            return None
        if _is_quantised(options.cache_type_v) and not options.flash_attn:
            return "a quantised cache of values needs flash attention", {"flash_attn": "on"}
        sizes = zip(("cache_type_k", "cache_type_v"), self.model.head_sizes, strict=True)
        odd = {name: size for name, size in sizes if _is_quantised(getattr(options, name)) and size % _BLOCK_ELEMENTS}
        if odd and options.flash_attn:
            reason = f"heads of {max(odd.values())} elements do not divide into the blocks of a quantised cache"
            return reason, dict.fromkeys(odd, "f16")
        return None

    def verdict(self, fullest: Load, host: Range) -> Verdict:
        options, ram = self.options, self.machine.host_total_bytes
        if refusal := self.refusal():
            return Verdict(False, True, refusal[0], "cache-refused")
        if options.unmodelled:
            return Verdict(None, False, f"fit does not model {options.unmodelled[0]}")
        if ram is not None and host.low > ram:
            reason = (
                f"with a context of {self.context:,} tokens it needs at least {format_bytes(host.low)} of host RAM, "
                f"and there is {format_bytes(ram)}"
            )
            return Verdict(False, not self.model.unmodelled_cache, reason, "host-ram")
        if fullest.card and _spare(fullest, _TYPICAL) < 0:
            # Builds without --fit have other defaults, and some cards borrow from the host.
            is_sure = options.n_gpu_layers is not None and not (options.spills or fullest.card.unified)
            reason = (
                f"with a context of {self.context:,} tokens card {fullest.card.number} needs about "
                f"{format_bytes(fullest.need_bytes)}, and has {format_bytes(fullest.budget_bytes)} free"
            )
            return Verdict(False, is_sure and _spare(fullest, _LOW) < 0, reason)
        if self.model.unmodelled_cache:
            return Verdict(None, False, "the weights fit, but fit does not model this KV cache")
        if fullest.card is None and ram is None:
            return Verdict(None, False, "it uses no card, and the size of the host's RAM is not known")
        return Verdict(True, (fullest.card is None or _spare(fullest, _HIGH) >= 0) and not options.additions)

    def notes(self, host: Range) -> Iterator[str]:
        if self.adjusted:
            yield f"To make it fit, llama-server {' and '.join(self.adjusted)}. Builds without --fit do not."
        if self.model.unmodelled_cache:
            yield f"Not modelled: the KV cache of {self.model.architecture[:40]} with {self.model.unmodelled_cache}."
        if not self.options.kv_unified and self.options.parallel > 1:
            tokens = slot_tokens(self.options, self.context)
            yield f"The {self.options.parallel} slots share the context, so a request can have {tokens:,} tokens."
        yield from (f"Not counted, so leave room for it: {what}." for what in self.options.additions)
        available = self.machine.host_available_bytes
        if available is not None and host.typical > available:
            yield f"RAM may run out, or weights be read from disk again: {format_bytes(available)} is available."


def _spare(load: Load, end: int) -> int:
    return (load.budget_bytes or 0) - load.weights_bytes - (load.cache_bytes or 0) - load.overhead[end]


def estimate_llama(model: LlamaModel, options: LlamaOptions, machine: Machine) -> Estimate:
    launch = _Launch(model, options, machine)
    *cards, host = launch.loads(launch.layers, launch.context)
    knows_cache = not model.unmodelled_cache
    host_need = launch.host_need(host if knows_cache else replace(host, cache_bytes=None))
    places = [load for load in cards if load.need_bytes] + [host]
    if not knows_cache:
        places = [replace(load, cache_bytes=None) for load in places]
    fullest = min(places[:-1], key=lambda load: load.spare_bytes, default=places[-1])
    longest = None
    if knows_cache and not options.unmodelled and (fullest.card or machine.host_total_bytes):
        most = max(launch.context, model.trained_context * (1 if options.kv_unified else options.parallel))
        longest = Range(*(launch.longest(launch.layers, end, most) for end in (_HIGH, _TYPICAL, _LOW)))
    whole = [layer for layer in model.layers if options.swa_full or not layer.window]
    return Estimate(
        server="llama-server",
        workers=len(places) - 1,
        **launch.verdict(fullest, host_need)._asdict(),
        weights_bytes=sum(model.tensors.values()),
        kv_bytes_per_token=sum(token_bytes(layer, options) for layer in model.layers) if knows_cache else None,
        kv_bytes_per_token_past_window=sum(token_bytes(layer, options) for layer in whole) if knows_cache else None,
        kv_bytes_per_token_per_card=None,
        context=launch.context,
        request_bytes=fullest.cache_bytes,
        longest_context=longest,
        load=fullest,
        cache_purpose=f"for {launch.context:,} tokens",
        places=tuple(places),
        host=host_need,
        notes=(*machine.notes, *launch.notes(host_need)),
    )


def llama_remedies(model: LlamaModel, options: LlamaOptions, machine: Machine, found: Estimate) -> list[Remedy]:
    """Smallest first. Each is tried at the high end of the overhead."""
    if found.fits is not False:
        return []
    launch = _Launch(model, options, machine)
    if refusal := launch.refusal():
        return [_remedy(refusal[1], "")]
    remedies = list(_remedies(launch))
    smaller = Remedy(f"Use a smaller quantisation: this file holds {format_bytes(found.weights_bytes)} of weights.")
    return remedies[:MOST_ADVICE] or [smaller]


def _remedies(launch: _Launch) -> Iterator[Remedy]:
    model, options, context = launch.model, launch.options, launch.context
    machine = replace(launch.machine, host_total_bytes=_roomy(launch.machine))

    def fits(**change: object) -> bool:
        changed = _Launch(model, replace(options, fit=False, **{"ctx_size": context, **change}), machine)
        return changed.refusal() is None and changed.holds(changed.layers, changed.context, _HIGH)

    roomy = _Launch(model, replace(options, fit=False), machine)
    longest = roomy.longest(launch.layers, _HIGH, min(context, model.trained_context or context))
    if SHORTEST_USEFUL_CONTEXT <= longest < context:
        yield _remedy({"ctx_size": longest - longest % 1024}, "")
    eight_bits = {"cache_type_k": "q8_0", "cache_type_v": "q8_0"}
    if not _is_quantised(options.cache_type_k) and fits(**eight_bits):
        yield _remedy(eight_bits, ", which stores the cache in 8 bits")
    shorter = [{"ctx_size": _CONTEXT_WHEN_OFFLOADING}] if longest < _CONTEXT_WHEN_OFFLOADING < context else []
    has_experts = any("exps." in name for name in model.tensors) and options.n_cpu_moe < ALL_LAYERS
    counts: dict[str, Sequence[int]] = {
        "n_cpu_moe": range(options.n_cpu_moe + 1, len(model.layers) + 1) if has_experts else (),
        "n_gpu_layers": range(launch.layers - 1, 0, -1) if launch.cards else (),
    }
    for name, candidates in counts.items():
        # A shorter context is worth as much as a quarter of the layers.
        ranked = [
            (at + len(more) * len(candidates) // 4, {name: count, **more})
            for more in ({}, *shorter)
            for at, count in enumerate(candidates)
        ]
        changes = (change for _, change in sorted(ranked, key=lambda pair: pair[0]))
        if change := next((change for change in changes if fits(**change)), None):
            yield _remedy(change, ", which keeps a part of the weights on the host and is slower")


def _roomy(machine: Machine) -> int | None:
    """A remedy has to leave RAM for everything else."""
    ram = machine.host_available_bytes or machine.host_total_bytes
    return ram and int(0.8 * min(ram, machine.host_total_bytes or ram))


def _remedy(change: dict[str, int] | dict[str, str], remark: str) -> Remedy:
    flags = {spelled(name): str(value) for name, value in change.items()}
    return Remedy(f"Start with {as_words(flags)}{remark}.", flags)
