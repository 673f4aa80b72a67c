"""Answers for what sets the pace of the requests that run."""

from __future__ import annotations

from inferwatch.core.checks.bottlenecks.decode_ceiling import bandwidth_share, ceiling_text
from inferwatch.core.checks.bottlenecks.load import Load, mean
from inferwatch.core.checks.card_health import slowed_by
from inferwatch.core.checks.check import pane_name
from inferwatch.core.diagnosis.advice import Advised
from inferwatch.core.formatting import format_seconds
from inferwatch.core.launch.flags import is_set, whole_number
from inferwatch.core.snapshot import Bottleneck

STARVED_RATIO = 0.35  # of the time, a process could run and has no core
NOTICED_SECONDS = 0.5  # a shorter prefill matters only once requests queue
NEAR_CEILING_RATIO = 0.6  # of the bandwidth; kernels reach about 0.8
_OFF_THE_CARD = ("no-layer-on-gpu", "layers-on-cpu", "experts-on-cpu", "weights-in-host-memory", "gpu-unused")


def slow_rank(load: Load) -> Bottleneck | None:
    warning = next((one for one in load.view.warnings if one.rule == "gpu-throttled"), None)
    if warning is None or not load.is_busy or load.view.layout.replica_size < 2:
        return None
    slowed = sum(bool((card := load.seen.card(rank)) and slowed_by(card)) for rank in load.view.ranks)
    if not 0 < 2 * slowed <= len(load.view.ranks):
        return None
    title = f"{warning.title}, and the other ranks wait for it at every step."
    return load.answer("straggler", title, *warning.evidence, advised=Advised(warning.advice))


def offloaded(load: Load) -> Bottleneck | None:
    if not load.is_busy:
        return None
    if finding := next((one for one in load.view.findings if one.rule in _OFF_THE_CARD), None):
        return load.answer("offloaded", f"{finding.title}.", advised=Advised(finding.advice, finding.fixes))
    for model in load.view.served_models:
        if model.gpu_bytes and model.size_bytes and (share := 1 - model.gpu_bytes / model.size_bytes) >= 0.01:
            title = f"{share:.0%} of {model.name} runs on the CPU, which sets the pace."
            return load.answer("offloaded", title, advised=load.advised("offloaded"))
    return None


def _starvation(load: Load) -> str:
    """Of the process that waits most for a core, if it is starved."""
    view = load.view
    named = [("the server" if one.pid == view.pid else pane_name(one), one.node, one.pid) for one in view.ranks]
    named += [(f"the {one.role}", one.node, one.pid) for one in view.processes]
    waits = [
        (tree.activity[pid].waiting_ratio or 0, name)
        for name, node, pid in named
        if pid and (tree := load.seen.trees.get(node)) and tree.fresh(load.seen.now) and pid in tree.activity
    ]
    ratio, name = max(waits, default=(0.0, ""))
    return f"{name} waits for a core {min(1, ratio):.0%} of the time" if ratio >= STARVED_RATIO else ""


def host_cpu(load: Load) -> Bottleneck | None:
    if not load.is_busy:
        return None
    if starvation := _starvation(load):
        return load.answer("host-cpu", f"The CPU is starved: {starvation}.", advised=load.advised("host-cpu"))
    cards = filter(None, map(load.seen.card, load.view.ranks))
    busy = [card.busy_ratio for card in cards if card.busy_ratio is not None]
    cores = [one.cpu_cores or 0 for one in load.view.processes if one.role == "API server"]
    if busy and max(busy) < 0.6 and cores and min(cores) >= 0.95 and "api-server-cpu" in load.dialect.advice:
        title = f"The API server uses a whole core, while the cards are only {mean(busy):.0%} busy."
        return load.answer("host-cpu", title, advised=load.advised("api-server-cpu"))
    return None


def long_prompts(load: Load) -> Bottleneck | None:
    prefill, decode, flags = load.prefill, load.decode, load.view.flags
    if (
        not (load.is_busy and prefill)
        or decode is None
        or prefill < max(decode, NOTICED_SECONDS * (not load.is_queueing))
    ):
        return None
    tokens, hits = load.serving.prompt_mean_tokens, load.serving.prefix_hit_ratio
    output = load.serving.output_mean_tokens
    if tokens and output and tokens < 4 * output:  # a token is read many times faster than it is written
        return None
    step = whole_number(flags.get("max_num_batched_tokens"))
    is_off = flags.get("enable_prefix_caching") == "False" or is_set(flags.get("no_enable_prefix_caching"))
    return load.answer(
        "prefill",
        f"Prompts{f' of about {tokens:,.0f} tokens' if tokens else ''} take {format_seconds(prefill)} to read:"
        f" {prefill / (prefill + decode):.0%} of a request's running time.",
        "" if hits is None else f"{hits:.0%} of prompt tokens came from the prefix cache",
        _starvation(load),
        advised=load.advised(
            "prefill" if output or decode else "pooling",  # it embeds or scores, and most such models cache no prefix
            prefix_caching_off="" if is_off else None,
            larger_step=4 * step if step and (tokens or 0) > step else None,
        ),
    )


def _decoding_step(load: Load) -> float | None:
    """The time between tokens, where decoding is most of a request's time."""
    is_most = load.decode and load.decode >= 2 * ((load.prefill or 0) + (load.queue or 0))
    return load.serving.between_tokens_mean_seconds if load.is_busy and is_most else None


def slow_steps(load: Load) -> Bottleneck | None:
    if not (step := _decoding_step(load)):
        return None
    share = bandwidth_share(load.seen)
    if load.fastest_step and step >= 2 * load.fastest_step:
        best = format_seconds(load.fastest_step)
        title = f"Each token takes {format_seconds(step)}, against {best} at best in this launch."
        return load.answer("decode", title, ceiling_text(share), advised=load.advised("decode"))
    if share is not None and share >= NEAR_CEILING_RATIO:
        title = f"Each token takes {format_seconds(step)}: {ceiling_text(share)}."
        return load.answer("decode", title, advised=load.advised("decode"))
    return None


def mostly_decoding(load: Load) -> Bottleneck | None:
    """With no queue and no room to speak of, the step is all that is left to shorten."""
    if not (step := _decoding_step(load)) or any(load.waiting) or not load.decode:
        return None
    share = load.decode / (load.decode + (load.prefill or 0) + (load.queue or 0))
    title = f"Decoding is {share:.0%} of a request's time, at {format_seconds(step)} a token."
    return load.answer("decode", title, ceiling_text(bandwidth_share(load.seen)), advised=load.advised("decode"))
