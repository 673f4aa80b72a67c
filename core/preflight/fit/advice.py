"""The smallest changes that make a launch fit. Each is tried, by estimating the changed launch."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from inferwatch.core.formatting import format_bytes
from inferwatch.core.launch.flags import spelled
from inferwatch.core.preflight.fit.estimate import Estimate, estimate
from inferwatch.core.preflight.fit.machine import Card, Machine
from inferwatch.core.preflight.fit.model import Model
from inferwatch.core.preflight.fit.options import GIB, Options
from inferwatch.core.preflight.fit.refusals import context_limit, context_refusal, layout_refusal
from inferwatch.core.preflight.problem import Remedy, as_words

MOST_ADVICE = 3
SHORTEST_USEFUL_CONTEXT = 1024
_HIGHEST_UTILIZATION = 0.95
_CONTEXT_WHEN_OFFLOADING = 8192  # for when neither offloading nor a shorter context is enough alone
_MOST_CARDS_TO_SUGGEST = 64
_FREEST_CARDS = "freest_cards"
# How much the user gives up with each change. A shorter context costs more for each halving.
_COSTS = {
    _FREEST_CARDS: 0.5,
    "tensor_parallel_size": 1.0,
    "pipeline_parallel_size": 1.5,
    "gpu_memory_utilization": 1.0,
    "max_model_len": 0.8,
    "kv_cache_memory_bytes": 1.0,
    "kv_cache_dtype": 2.5,
    "language_model_only": 3.5,
    "quantization": 4.0,
    "cpu_offload_gb": 8.0,
}
_COST_OF_HALVING = 0.3
_COST_OF_DOUBT = 2.0

Change = dict[str, int | float | str]


class _Trial(NamedTuple):
    cost: float
    change: Change
    outcome: Estimate


def advise(model: Model, options: Options, machine: Machine, found: Estimate) -> list[str]:
    return [remedy.say for remedy in remedies(model, options, machine, found)]


def remedies(model: Model, options: Options, machine: Machine, found: Estimate) -> list[Remedy]:
    """Smallest first; none unless the launch does not fit."""
    if found.fits is not False:
        return []
    if not machine.cards or found.longest_context is None:
        if without_memory := _without_refusals(model, options, len(machine.cards)):
            return [_remedy(without_memory, options, machine, ", which vLLM accepts for this model")]
        if not machine.cards:
            longest = found.longest_context.low // 256 * 256 if found.longest_context else 0
            return [_remedy({"max_model_len": longest}, options, machine, ", which the cache holds")] if longest else []
    trials = _best_trials(model, options, machine, found.context)
    advice = [_remedy(trial.change, options, machine, _remarks(trial)) for trial in trials]
    if all("cpu_offload_gb" in trial.change or "quantization" in trial.change for trial in trials):
        advice.append(Remedy(_other_hardware(model, options, machine, found)))
    return advice


def layouts(model: Model, options: Options, cards: int) -> list[Change]:
    """For each number of cards, the widest tensor parallelism that the model allows, and stages for the rest."""
    found: list[Change] = []
    most = cards // options.data_parallel_size
    for count in range(1, most + 1):
        if count > 8 and count % 8 and count != most:
            continue
        for ranks in (ranks for ranks in range(min(count, 16), 0, -1) if count % ranks == 0):
            layout: Change = {"tensor_parallel_size": ranks, "pipeline_parallel_size": count // ranks}
            if layout_refusal(model, replace(options, **layout)) is None:
                found.append({name: value for name, value in layout.items() if value != getattr(options, name)})
                break
    return found


def _without_refusals(model: Model, options: Options, cards: int) -> Change:
    change: Change = {}
    if layout_refusal(model, options):
        change = min(reversed(layouts(model, options, cards or options.workers)), key=len, default={})
    return change | _allowed_context(model, options)


def _allowed_context(model: Model, options: Options) -> Change:
    return {"max_model_len": context_limit(model, options)} if context_refusal(model, options) else {}


def _choices(model: Model, options: Options, machine: Machine) -> Iterator[list[Change]]:
    """Independent changes, each with its alternatives."""
    yield [layout for layout in layouts(model, options, min(len(machine.cards), _MOST_CARDS_TO_SUGGEST)) if layout]
    if machine.selector and freest_first(machine) != machine.cards:
        yield [{_FREEST_CARDS: True}]
    ceiling = 0.85 if any(card.unified for card in machine.cards) else _HIGHEST_UTILIZATION  # the host needs some
    free = {min(ceiling, math.floor(100 * card.free_bytes / card.total_bytes) / 100) for card in machine.cards}
    shares = {max(free), min(free)} - {0, options.gpu_memory_utilization}
    yield [{"gpu_memory_utilization": share} for share in sorted(shares)]
    if options.kv_cache_dtype in ("auto", "float16", "bfloat16") and not model.fp8_cache:
        yield [{"kv_cache_dtype": "fp8"}]
    if model.has_towers and not options.language_model_only:
        yield [{"language_model_only": True}]
    if not model.quantization and not options.quantization:
        yield [{"quantization": "fp8"}]


def _best_trials(model: Model, options: Options, machine: Machine, context: int) -> list[_Trial]:
    def changed(change: Change) -> Options:
        return replace(options, **{name: value for name, value in change.items() if name != _FREEST_CARDS})

    def outcome_of(change: Change) -> Estimate:
        cards = freest_first(machine) if _FREEST_CARDS in change else machine.cards
        return estimate(model, changed(change), replace(machine, cards=cards))

    trials = []
    for picked in product(*([{}, *choice] for choice in _choices(model, options, machine))):
        change: Change = {name: value for one in picked for name, value in one.items()}
        if layout_refusal(model, changed(change)):  # thousands of stages are slow to estimate, and cannot fit
            continue
        outcome = outcome_of(change)
        tried = [(change, outcome)]
        if not (outcome.fits and outcome.certain):
            further = ({**change, **more} for more in _amounts(options, outcome))
            tried += [(more, outcome_of(more)) for more in further]
        if not any(outcome.fits for _, outcome in tried) and context > _CONTEXT_WHEN_OFFLOADING:
            short = {**change, "max_model_len": _CONTEXT_WHEN_OFFLOADING}
            further = ({**short, **more} for more in _amounts(options, outcome_of(short)))
            tried += [(more, outcome_of(more)) for more in further]
        trials += [_Trial(_cost(*one, context), *one) for one in tried if one[1].fits]
    chosen: list[_Trial] = []
    for trial in sorted(trials, key=lambda trial: (trial.cost, -trial.outcome.load.spare_bytes)):
        if len(chosen) < MOST_ADVICE and not any(_makes_needless(earlier, trial) for earlier in chosen):
            chosen.append(trial)
    return chosen


def _amounts(options: Options, outcome: Estimate) -> Iterator[Change]:
    """Changes whose size follows from what is still missing."""
    longest, load = outcome.longest_context, outcome.load
    if longest is None:
        return
    useful = min(SHORTEST_USEFUL_CONTEXT, outcome.context // 2)
    length = longest.low if longest.low >= useful else longest.typical
    if 0 < useful <= length < outcome.context:
        yield {"max_model_len": length - length % 1024 if 8192 < length < longest.high else length}
    if options.kv_cache_memory_bytes:
        room = (load.budget_bytes or 0) - load.weights_bytes - load.overhead.high
        if (whole_gib := min(room // GIB, (outcome.request_bytes or 0) // GIB + 1)) > 0:
            yield {"kv_cache_memory_bytes": whole_gib * GIB}
    elif (missing := load.overhead.high - load.overhead.typical - load.spare_bytes) > 0:
        yield {"cpu_offload_gb": math.ceil(options.cpu_offload_gb + missing / GIB)}


def _cost(change: Change, outcome: Estimate, context: int) -> float:
    halvings = math.log2(context / outcome.context) if "max_model_len" in change else 0
    return sum(_COSTS[name] for name in change) + _COST_OF_HALVING * halvings + _COST_OF_DOUBT * (not outcome.certain)


def _makes_needless(earlier: _Trial, later: _Trial) -> bool:
    if earlier.change.keys() == later.change.keys():
        return True
    surer = later.outcome.certain and not earlier.outcome.certain and len(later.change) == len(earlier.change) + 1
    return earlier.change.keys() < later.change.keys() and not surer


def freest_first(machine: Machine) -> tuple[Card, ...]:
    return tuple(sorted(machine.cards, key=lambda card: -(card.free_bytes // GIB)))


def _remedy(change: Change, options: Options, machine: Machine, remarks: str) -> Remedy:
    values = {name: value for name, value in change.items() if name != _FREEST_CARDS}
    flags = {spelled(name): "" if value is True else str(value) for name, value in values.items()}
    variables = {}
    if _FREEST_CARDS in change:
        cards = freest_first(machine)[: replace(options, **values).workers]
        variables[machine.selector] = ",".join(str(card.number) for card in cards)
    return Remedy(f"Start with {as_words(flags, variables)}{remarks}.", flags, environment=variables)


def _remarks(trial: _Trial) -> str:
    load = trial.outcome.load
    remarks = [f"about {format_bytes(load.need_bytes)} of {format_bytes(load.budget_bytes)} per card"]
    if not trial.outcome.certain:
        remarks.append("tight")
    if "language_model_only" in trial.change:
        remarks.append("text only")
    if "cpu_offload_gb" in trial.change:
        remarks.append(f"much slower, and about {format_bytes(trial.outcome.host.typical)} of host RAM")
    return f" ({'; '.join(remarks)})"


def _other_hardware(model: Model, options: Options, machine: Machine, found: Estimate) -> str:
    card = Card(total_bytes=max(card.total_bytes for card in machine.cards))
    for layout in layouts(model, options, _MOST_CARDS_TO_SUGGEST):
        layout |= _allowed_context(model, options)
        changed = replace(options, **layout)
        if changed.workers > len(machine.cards):
            outcome = estimate(model, changed, Machine(cards=(card,) * changed.workers))
            if outcome.fits and outcome.certain:
                flags = f", with {as_words(_remedy(layout, options, machine, '').set)}" if layout else ""
                return f"Use {changed.workers} cards of {format_bytes(card.total_bytes)}{flags}."
    return f"Use a smaller or quantised checkpoint: this one loads as {format_bytes(found.weights_bytes)}."
