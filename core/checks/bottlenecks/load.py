"""A server's figures of the last seconds, and the words for them that the answers share."""

from __future__ import annotations

from collections.abc import Iterable

from inferwatch.core.checks.check import CheckInput
from inferwatch.core.checks.serving_hang import engine_figures
from inferwatch.core.diagnosis.advice import Advised
from inferwatch.core.dialects import dialect_named
from inferwatch.core.formatting import format_duration, format_seconds
from inferwatch.core.runtime.counters import rise
from inferwatch.core.snapshot import Bottleneck, Limit, Serving

RECENT_SECONDS = 20.0
MOSTLY = 0.7  # of the readings
_GENERIC_ADVICE = {
    "batch-limit": ("Allow more requests at once.",),
    "prefill": ("Put what prompts have in common at their start, or send shorter ones.",),
    "pooling": ("Send shorter texts, or share them among more replicas.",),
    "decode": ("A quantised checkpoint, more cards or speculative decoding make each step shorter.",),
    "host-cpu": ("Give it more cores, or raise its CPU limit; see with `top` what else runs on them.",),
}


def mean(values: Iterable[float]) -> float:
    return sum(listed := list(values)) / max(1, len(listed))


class Load:
    def __init__(self, seen: CheckInput, serving: Serving, fastest_step: float | None) -> None:
        self.seen, self.view, self.serving = seen, seen.view, serving
        self.fastest_step = fastest_step  # the shortest time between tokens that this launch has shown
        self.dialect = dialect_named(seen.view.kind)
        self.scrapes = seen.serving.recent(RECENT_SECONDS)
        first, last = self.scrapes[0], self.scrapes[-1]
        self.seconds = last.time - first.time
        self.running, self.waiting, self.cache = (
            [one.values[name] for one in self.scrapes if name in one.values]
            for name in ("running", "waiting", "kv_cache_ratio")
        )
        # A gauge that is set after each step misses a request of few steps. The time that they took does not.
        worked_seconds = sum(rise(first, last, f"{phase}_seconds_sum") or 0 for phase in ("prefill", "decode"))
        self.at_once = mean(self.running) if mean(map(bool, self.running)) >= 0.5 else 0.0
        self.at_once = self.at_once or (worked_seconds / self.seconds if self.seconds else 0.0)
        self.has_moved = engine_figures(first) != engine_figures(last)
        self.is_busy = self.at_once >= 0.5 if self.running else self.has_moved
        self.is_queueing = bool(self.waiting) and self.waiting[-1] > 0 and mean(map(bool, self.waiting)) >= MOSTLY
        self.engines = len(serving.engines) or 1
        self.limit = self.view.capacity.batch_limit and self.view.capacity.batch_limit * self.engines
        self.window = f"in the last {format_duration(serving.window_seconds)}"
        times = (serving.queue_mean_seconds, serving.prefill_mean_seconds, serving.decode_mean_seconds)
        self.queue, self.prefill, self.decode = times if serving.latencies_are_current else (None, None, None)

    def advised(self, key: str, **facts: object) -> Advised:
        has_cards = any(rank.gpu is not None for rank in self.view.ranks) or self.view.facts.get("platform") == "cuda"
        templates = self.dialect.advice.get(key, _GENERIC_ADVICE.get(key, ()))
        return self.seen.advised(templates, on_cards="" if has_cards else None, **facts)

    def answer(self, rule: Limit, title: str, *evidence: str, advised: Advised | None = None) -> Bottleneck:
        """The counts and the times are always part of the evidence."""
        advice, fixes = advised or Advised()
        said = filter(None, (*evidence, self._counts(), self._times()))
        return Bottleneck(rule=rule, title=title, evidence=tuple(said), advice=advice, fixes=fixes)

    def _counts(self) -> str:
        gauges = {"running": self.running, "waiting": self.waiting}
        counts = [f"{round(mean(each), 1):g} {name}" for name, each in gauges.items() if each]
        counts += [f"KV cache up to {max(self.cache):.0%} full"] if self.cache else []
        return f"{', '.join(counts)}, over the last {format_duration(self.seconds)}" if counts else ""

    def _times(self) -> str:
        parts = {"queue": self.queue, "prefill": self.prefill, "decode": self.decode}
        said = ", ".join(f"{name} {format_seconds(seconds)}" for name, seconds in parts.items() if seconds is not None)
        return said and f"a request's mean times {self.window}: {said}"
