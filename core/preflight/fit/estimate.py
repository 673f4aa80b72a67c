"""One launch set against one machine: the answer for any server, and how it is found for vLLM."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from inferwatch.core.formatting import format_bytes
from inferwatch.core.preflight.fit import weights
from inferwatch.core.preflight.fit.kv_cache import KV_DTYPES, KvCache
from inferwatch.core.preflight.fit.machine import Card, Machine
from inferwatch.core.preflight.fit.model import Model
from inferwatch.core.preflight.fit.options import GIB, Options
from inferwatch.core.preflight.fit.overhead import Range, batch_limits, card_overhead, host_need
from inferwatch.core.preflight.fit.refusals import context_limit, context_refusal, layout_refusal

# Some drivers count their own reserve as used, and leave it out of the total that vLLM sees.
_DRIVER_RESERVE_BYTES = 3 * GIB // 4
_EXTENSIBLE_MARGIN_BYTES = GIB  # the least that vLLM leaves free beside an extensible cache
_SURELY_SHORT = 0.97  # releases and backends differ by a block or two


class Load(Struct, frozen=True, kw_only=True):
    """What one card has to hold."""

    stage: int
    card: Card | None
    budget_bytes: int | None  # the part of the card that vLLM may use
    weights_bytes: int
    offloaded_bytes: int
    cache_bytes: int | None  # the least that vLLM starts with, or as set
    overhead: Range

    @property
    def need_bytes(self) -> int:
        return self.weights_bytes + (self.cache_bytes or 0) + self.overhead.typical

    @property
    def spare_bytes(self) -> int:
        return (self.budget_bytes or 0) - self.need_bytes


class Verdict(NamedTuple):
    fits: bool | None
    certain: bool
    reason: str | None = None
    rule: str = "may-not-fit"  # which kind of problem it is, if the launch does not fit


NO_CARD = Verdict(None, False, "there is no card to compare with; give --gpu-memory, as in 2x32GiB")
ON_CPU = Verdict(None, False, "fit does not model how much of the RAM it takes on a CPU")


class Estimate(Struct, frozen=True, kw_only=True):
    server: str = "vLLM"
    workers: int = 1  # cards that it takes
    stages: int = 1
    rule: str = "may-not-fit"
    fits: bool | None  # at typical overhead; None when it cannot be told
    certain: bool  # at either end of the overhead's range too
    reason: str | None  # why not, or why it cannot be told
    weights_bytes: int
    kv_bytes_per_token: int | None
    kv_bytes_per_token_past_window: int | None
    kv_bytes_per_token_per_card: int | None
    context: int
    request_bytes: int | None  # of cache on the fullest card, for one request of the whole context
    longest_context: Range | None
    load: Load  # of the card with the least to spare
    cache_purpose: str = ""  # what the load's cache is for
    places: tuple[Load, ...] = ()  # where a server loads its cards unevenly: each of them, and the host without a card
    host: Range
    notes: tuple[str, ...]


def estimate(model: Model, options: Options, machine: Machine) -> Estimate:
    return _Estimator(model, options, machine).estimate()


def estimate_for_unknown_release(model: Model, options: Options, extensible: Options, machine: Machine) -> Estimate:
    """With `options`; but a failure is not certain if the launch may fit with an extensible cache."""
    found = estimate(model, options, machine)
    if found.fits is not False:
        return found
    other = estimate(model, extensible, machine)
    if other.fits is False and other.certain:
        return found
    if other.fits:
        note = "From vLLM 0.34 on it may fit: on NVIDIA and AMD cards, the KV cache takes what is free."
        found = replace(found, notes=(*found.notes, note))
    return replace(found, certain=False)


def too_few_cards(needed: int, machine: Machine) -> Verdict:
    there = "there is 1" if len(machine.cards) == 1 else f"there are {len(machine.cards)}"
    return Verdict(False, True, f"the launch needs {needed} cards, and {there}", "too-few-cards")


def held_card(cards: Sequence[Card], share: float) -> Verdict | None:
    for card in cards:
        asked = card.total_bytes * share
        if card.free_bytes + (0 if card.unified else _DRIVER_RESERVE_BYTES) < asked:
            reason = (
                f"card {card.number} has {format_bytes(card.free_bytes)} free, "
                f"and vLLM starts only with {format_bytes(asked)} ({share:g} of it)"
            )
            return Verdict(False, True, reason, "card-held")
    return None


class _Estimator:
    def __init__(self, model: Model, options: Options, machine: Machine) -> None:
        self.model, self.options, self.machine = model, options, machine
        self.batch = batch_limits(model, options, machine.cards[0] if machine.cards else None)
        self.cache = None
        if model.layers is not None and options.kv_cache_dtype in ("auto", *KV_DTYPES):
            self.cache = KvCache(model, model.layers, options, self.batch.tokens)
        self.stage_bytes = weights.bytes_per_card(model, options)
        self.local_workers = options.workers
        if options.spans_nodes and machine.cards:
            self.local_workers = min(options.workers, len(machine.cards))
        self.unmodelled = list(options.unmodelled)
        if not weights.models_quantization(model, options):
            self.unmodelled.append(f"--quantization {options.quantization} of an unquantised checkpoint")

    def estimate(self) -> Estimate:
        model, options, cache = self.model, self.options, self.cache
        longest = self._longest_context()
        context = options.max_model_len or model.default_context
        if context == "auto":
            context = min(model.default_context, (longest.typical or 1) if longest else model.default_context)
        loads = self._loads(context)
        load = min(loads, key=lambda load: load.spare_bytes)
        offloaded = max(load.offloaded_bytes for load in loads) * self.local_workers
        if self.machine.is_cpu:  # all that a card would hold is in the host's RAM
            offloaded = (load.weights_bytes + (options.kv_cache_memory_bytes or 0)) * self.local_workers
        host = host_need(options, self.local_workers, offloaded, model.largest_file_bytes)
        fits, certain, reason, rule = self._verdict(load, context, longest, host)
        return Estimate(
            workers=options.workers,
            stages=options.pipeline_parallel_size,
            rule=rule,
            cache_purpose="as set" if options.kv_cache_memory_bytes else f"for one request of {context:,} tokens",
            fits=fits,
            certain=certain,
            reason=reason,
            weights_bytes=weights.total_bytes(model, options),
            kv_bytes_per_token=cache.bytes_per_token() if cache else None,
            kv_bytes_per_token_past_window=cache.bytes_per_token(past_window=True) if cache else None,
            kv_bytes_per_token_per_card=cache.bytes_per_token_on_card(load.stage) if cache else None,
            context=context,
            request_bytes=cache.request_bytes(load.stage, context) if cache else None,
            longest_context=longest,
            load=load,
            host=host,
            notes=(*self.machine.notes, *self._notes(load, host)),
        )

    def _loads(self, context: int) -> list[Load]:
        """Ranks take cards in order. Where there are too few, the missing ones are taken to be like these."""
        options, cards = self.options, self.machine.cards
        placed: dict[tuple[int, Card | None], None] = {}
        for rank in range(options.workers):
            stage = rank // options.tensor_parallel_size % options.pipeline_parallel_size
            placed[stage, cards[rank % len(cards)] if cards else None] = None
        return [self._load(stage, card, context) for stage, card in placed]

    def _load(self, stage: int, card: Card | None, context: int) -> Load:
        options, cache = self.options, self.cache
        # Offloading frees nothing where the card's memory is the host's.
        offloaded = 0 if card and card.unified else min(int(options.cpu_offload_gb * GIB), self._offloadable(stage))
        cache_bytes = cache.request_bytes(stage, context) + cache.block_bytes(stage) if cache else None
        budget = int(card.total_bytes * options.gpu_memory_utilization) if card else None
        if card and budget and options.extensible_cache:
            budget = min(budget, max(0, card.free_bytes - _EXTENSIBLE_MARGIN_BYTES))
        if options.kv_cache_memory_bytes:  # which takes the place of the utilisation
            cache_bytes, budget = options.kv_cache_memory_bytes, card.free_bytes if card else None
        return Load(
            stage=stage,
            card=card,
            budget_bytes=budget,
            weights_bytes=self.stage_bytes[stage] - offloaded,
            offloaded_bytes=offloaded,
            cache_bytes=cache_bytes,
            overhead=card_overhead(self.model, options, self.batch, self.stage_bytes[stage]),
        )

    def _offloadable(self, stage: int) -> int:
        if not self.options.cpu_offload_gb:
            return 0
        return weights.bytes_per_card(self.model, self.options, layers_only=True)[stage]

    def _longest_context(self) -> Range | None:
        has_limit = self.machine.cards or self.options.kv_cache_memory_bytes
        if self.cache is None or not has_limit or self.unmodelled:
            return None
        if layout_refusal(self.model, self.options):
            return Range(0, 0, 0)
        limit, fixed = context_limit(self.model, self.options), self.options.kv_cache_memory_bytes
        loads = self._loads(context=1)
        lengths = []
        for end in range(3):
            length = limit
            for load in loads:
                room = (load.budget_bytes or 0) - load.weights_bytes - load.overhead[end]
                if fixed:
                    room = fixed if room >= fixed or load.card is None else -1
                length = self.cache.longest_context(load.stage, room, length)
            lengths.append(length)
        return Range(*reversed(lengths))

    def _verdict(self, load: Load, context: int, longest: Range | None, host: Range) -> Verdict:
        model, options = self.model, self.options
        if refusal := layout_refusal(model, options):
            return Verdict(False, True, refusal, "layout-refused")
        if refusal := context_refusal(model, options):
            return Verdict(False, True, refusal, "context-refused")
        needed = 1 if options.max_model_len == "auto" else context
        if load.budget_bytes is None:
            if longest and longest.high < needed:  # a cache of a set size is too small on any machine
                reason = f"a KV cache of {format_bytes(load.cache_bytes)} is too small for {context:,} tokens"
                return Verdict(False, longest.high < needed * _SURELY_SHORT, reason)
            return ON_CPU if self.machine.is_cpu else NO_CARD
        if shortage := self._machine_shortage(host):
            return shortage
        if self.unmodelled:
            return Verdict(None, False, f"fit does not model {self.unmodelled[0]}")
        if longest is None:
            left = load.budget_bytes - load.weights_bytes
            if left < load.overhead.typical:
                return Verdict(False, left < load.overhead.low, self._card_shortage(load, context))
            return Verdict(None, False, "the weights fit, but fit does not model this KV cache")
        if longest.typical >= needed:
            return Verdict(True, longest.low >= needed and not options.additions)
        return Verdict(False, longest.high < needed, self._card_shortage(load, context))

    def _machine_shortage(self, host: Range) -> Verdict | None:
        options, machine = self.options, self.machine
        if self.local_workers > len(machine.cards):
            return too_few_cards(options.workers, machine)
        if held := held_card(machine.cards[: self.local_workers], options.share_needed_free):
            return held
        if machine.host_total_bytes is not None and host.low > machine.host_total_bytes:
            reason = (
                f"the launch needs at least {format_bytes(host.low)} of host RAM, "
                f"and the host has {format_bytes(machine.host_total_bytes)}"
            )
            return Verdict(False, True, reason, "host-ram")
        return None

    def _card_shortage(self, load: Load, context: int) -> str:
        budget = f"the {format_bytes(load.budget_bytes)} that vLLM may use"
        if load.weights_bytes > (load.budget_bytes or 0):
            return f"the weights alone take {format_bytes(load.weights_bytes)} per card, more than {budget}"
        if self.options.kv_cache_memory_bytes and load.spare_bytes >= 0:
            return f"--kv-cache-memory-bytes is too small for a context of {context:,} tokens"
        if load.spare_bytes + (load.cache_bytes or 0) <= 0:
            return f"the weights and the overhead leave nothing of {budget} for the KV cache"
        return (
            f"with a context of {context:,} tokens a card needs about {format_bytes(load.need_bytes)}, "
            f"more than {budget}"
        )

    def _notes(self, load: Load, host: Range) -> Iterator[str]:
        model, options, machine = self.model, self.options, self.machine
        if model.unmodelled_cache:
            yield f"Not modelled: the KV cache of a model with {model.unmodelled_cache}."
        elif self.cache is None:
            yield f"Not modelled: --kv-cache-dtype {options.kv_cache_dtype}."
        yield from (f"Not modelled: {what}. The figures leave it out." for what in self.unmodelled)
        yield from (f"Not counted, so leave room for it: {what}." for what in options.additions)
        if model.quantization:
            yield "Quantised weights count as stored. A kernel that pads or repacks them takes more."
        elif options.quantization and not self.unmodelled:
            yield "Older releases of vLLM load the unquantised weights first, and need room for those."
        if self.local_workers < options.workers:
            yield "The cards of the other nodes are taken to be like these."
        available = machine.host_available_bytes
        if load.card and load.card.unified:
            yield "The card's memory is the host's: host RAM comes on top of what vLLM may use."
            available = available and available - (load.budget_bytes or 0)
        if available is not None and host.typical > available:
            yield f"Host RAM may run out: {format_bytes(max(0, available))} is available for the server's processes."
