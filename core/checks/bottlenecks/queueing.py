"""Answers for a server whose requests wait."""

from __future__ import annotations

import math
from statistics import median

from inferwatch.core.checks.bottlenecks.load import MOSTLY, Load, mean
from inferwatch.core.checks.kv_cache_full import FULL_RATIO, larger_cache_advice
from inferwatch.core.diagnosis.advice import Advised
from inferwatch.core.formatting import format_seconds
from inferwatch.core.snapshot import Bottleneck

CROWDED_RATIO = 0.7  # of the cache. A preemption frees a part of it, so a reading may never show it full
_FEWEST_READINGS = 4
_OFTEN = 0.3  # of the readings
_ENGINE_ADVICE = Advised(("See whether its cards are slowed, and whether a router pins clients to it.",))


def _queueing(load: Load) -> str:
    if load.queue and load.decode is not None and load.queue >= 0.2 * load.decode:
        whole = load.queue + (load.prefill or 0) + load.decode
        return f"Requests queue for {format_seconds(load.queue)} of their {format_seconds(whole)}"
    return f"{load.waiting[-1]:.0f} requests wait" if load.waiting[-1] != 1 else "A request waits"


def _by_engine(load: Load, figure: str) -> dict[str, float]:
    names = load.scrapes[-1].engines
    return {name: mean(one.engines.get(name, {}).get(figure, 0) for one in load.scrapes) for name in names}


def _long_queue_at_one_engine(load: Load) -> str:
    waiting = _by_engine(load, "waiting")
    *_, second, worst = sorted(waiting, key=waiting.__getitem__)
    if not load.is_queueing or waiting[worst] < 4 + 4 * waiting[second]:
        return ""
    return f"Engine {worst} has {waiting[worst]:.0f} requests waiting, and no other more than {waiting[second]:.0f}."


def _slow_steps_at_one_engine(load: Load) -> str:
    """Fewer tokens than the others from at least as many requests: a larger batch alone gives more."""
    running = _by_engine(load, "running")
    rates = {one.name: one.generated_tokens_per_second for one in load.serving.engines if running[one.name] >= 1}
    known = {name: rate for name, rate in rates.items() if rate is not None}
    if len(known) < 2 or load.seconds < 10 or (load.prefill or 0) > (load.decode or 0):
        return ""
    worst, *others = sorted(known, key=known.__getitem__)
    usual = median(known[name] for name in others)
    if known[worst] >= 0.5 * usual or running[worst] < median(running[name] for name in others):
        return ""
    return f"Engine {worst} makes {known[worst]:,.0f} tokens/s, and the others {usual:,.0f} from no more requests."


def slow_engine(load: Load) -> Bottleneck | None:
    title = load.engines > 1 and (_long_queue_at_one_engine(load) or _slow_steps_at_one_engine(load))
    return load.answer("straggler", title, advised=_ENGINE_ADVICE) if title else None


def _is_at_limit(load: Load) -> bool:
    """The gauge lacks the requests that have just ended: a tenth of a large batch, or one of a small one."""
    if not load.limit:
        return False
    full = mean(count >= 0.9 * load.limit for count in load.running)
    one_short = mean(0 < count == load.limit - 1 for count in load.running)
    return full >= MOSTLY or (full >= _OFTEN and full + one_short >= 0.9)


def _has_no_room(load: Load) -> bool:
    """For the next request, whose size is that of the prompts so far, or else that of those that run."""
    tokens, prompt = load.view.capacity.kv_cache_tokens, load.serving.prompt_mean_tokens
    used = mean(load.cache)
    if tokens and prompt:
        return used + prompt / tokens / load.engines >= FULL_RATIO
    return used >= FULL_RATIO or used + used / max(1, mean(load.running)) > 1


def full_cache(load: Load) -> Bottleneck | None:
    if not (load.is_busy and load.cache):
        return None
    if (preempted := load.seen.serving.rise("preemptions")) and max(load.cache) >= CROWDED_RATIO:
        who = "a request was" if preempted == 1 else f"{preempted:.0f} requests were"
        title = f"The KV cache is full: {who} thrown out and begun again {load.window}."
    elif load.is_queueing and _has_no_room(load) and not (_is_at_limit(load) and max(load.cache) < FULL_RATIO):
        title = f"The KV cache is full. {_queueing(load)}."
    else:
        return None
    tokens = load.view.capacity.kv_cache_tokens
    holds = f"it holds {tokens:,} tokens" if tokens else ""
    return load.answer("kv-cache", title, holds, advised=larger_cache_advice(load.seen))


def _apparent_limit(load: Load) -> float | None:
    """Where none is known: a batch that stands at one size, with room in the cache and no long prompts in the way."""
    most = max(load.running)
    if len(load.running) < _FEWEST_READINGS or not (most and load.has_moved):
        return None
    if max(load.cache, default=0) >= CROWDED_RATIO or (load.prefill or 0) > (load.decode or 0):
        return None
    # In a large batch, some request has always just ended.
    is_level = mean(count == most for count in load.running) >= MOSTLY
    return most if is_level or (most % 8 == 0 and min(load.running) >= 0.9 * most) else None


def batch_limit(load: Load) -> Bottleneck | None:
    if not (load.is_queueing and load.running):
        return None
    limit = (load.limit if _is_at_limit(load) else None) if load.limit else _apparent_limit(load)
    if not limit:
        return None
    each = max(1, round(limit / load.engines))
    larger = 2 ** math.ceil(math.log2(max(2 * each, (limit + max(load.waiting)) / load.engines)))
    larger = min(larger, int(each * FULL_RATIO / max(load.cache))) if any(load.cache) else larger
    flag, context = load.dialect.batch_flag.replace("_", "-"), load.view.capacity.context_tokens
    name = f"--{flag} {each}" if flag else f"A batch of {each}"
    free = f", and the KV cache is {1 - max(load.cache):.0%} free" if load.cache else ""
    advised = load.advised(
        "batch-limit",
        larger_batch=larger if larger > each else None,
        larger_context=context and context * larger,
        no_context=None if context else "",
    )
    return load.answer(
        "batch-limit",
        f"{_queueing(load)}. {name} {'is' if load.limit else 'seems to be'} the limit{free}.",
        "" if load.limit else f"the launch does not state its limit, and the batch never grew past {limit:.0f}",
        advised=advised if larger > each else larger_cache_advice(load.seen),
    )
