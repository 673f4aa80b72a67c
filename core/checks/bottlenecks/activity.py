"""Answers for a server that does nothing, or less than it could."""

from __future__ import annotations

import math

from inferwatch.core.checks.bottlenecks.decode_ceiling import bandwidth_share, ceiling_text
from inferwatch.core.checks.bottlenecks.load import MOSTLY, Load, mean
from inferwatch.core.checks.kv_cache_full import FULL_RATIO
from inferwatch.core.diagnosis.advice import Advised
from inferwatch.core.formatting import format_duration
from inferwatch.core.snapshot import Bottleneck

STALLED_SECONDS = 15.0
ROOM_FACTOR = 1.5  # less than this much more is no room to speak of


def _silent_clients(load: Load) -> int:
    """Silence alone counts only where the server closes a connection that is merely kept open."""
    variable, port = load.dialect.keep_alive_variable, (load.view.url or "").rpartition(":")[2]
    trees = load.seen.trees.values() if variable and variable not in load.view.environment else ()
    return sum(tree.silent_clients.get(port, 0) for tree in trees) or load.scrapes[-1].unanswered_clients


def stalled(load: Load) -> Bottleneck | None:
    if load.has_moved or load.seen.is_paused or load.seen.serving.from_log or not load.dialect.counts_tokens_each_step:
        return None
    clients = _silent_clients(load)
    held = sum(each[-1] for each in (load.running, load.waiting) if each) if load.seconds >= STALLED_SECONDS else 0
    if not (clients or held):
        return None
    who = "A request waits" if (held or clients) == 1 else f"{held or clients:.0f} requests wait"
    return load.answer(
        "stalled",
        f"{who}, and the engine has reported nothing for {format_duration(load.seconds)} or more. It is in one long"
        " step, or stuck.",
        f"clients that sent a request, and got nothing for 10 s: {clients}" if clients else "",
        advised=Advised(("See where each rank is: press s, or run `inferwatch stacks`.",)),
    )


def idle(load: Load) -> Bottleneck | None:
    """A server that refuses all it gets runs nothing either, but has clients."""
    if not load.running or any(load.running) or any(load.waiting) or load.has_moved or load.serving.errors_per_second:
        return None
    return load.answer("idle", "Idle: no request is running.")


def headroom(load: Load) -> Bottleneck | None:
    most = max(load.running, default=0) or math.ceil(load.at_once)
    if not (most and load.running and load.has_moved) or mean(map(bool, load.waiting)) > 1 - MOSTLY:
        return None
    if load.serving.generated_tokens_per_second == 0:  # what only embeds takes one step a request, which gauges miss
        return None
    rooms = {"the batch limit": float(load.limit)} if load.limit else {}
    rooms |= {"the KV cache": most * FULL_RATIO / max(load.cache)} if any(load.cache) else {}
    if not rooms or min(rooms.values()) < ROOM_FACTOR * most:
        return None
    name = min(rooms, key=rooms.__getitem__)
    return load.answer(
        "headroom",
        f"Room to spare: up to {most:.0f} at once, and {name} allows about {rooms[name]:,.0f}. More"
        " makes each one slower.",
        ceiling_text(bandwidth_share(load.seen)),
    )
