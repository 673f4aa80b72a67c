"""What a traceback's frame, written "FILE in FUNCTION", shows of the code that ran. The dialects have the names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from inferwatch.core.dialects import DIALECTS, any_of
from inferwatch.core.launch.phases import Phase
from inferwatch.core.matching.regex import regex

_PACKAGE = any_of(lambda dialect: dialect.code.packages)
SERVER_PACKAGE = any_of(lambda dialect: dialect.code.libraries, _PACKAGE)  # a pattern, for the start of its name
SERVER_OR_TORCH = regex(rf"{SERVER_PACKAGE}|[/\\](?:torch|ray)[/\\]")
# Narrower than that: a client may use torch, or have a server's name in its own.
SERVER_PROCESS = regex(rf"[/\\](?:{_PACKAGE}|uvicorn|multiprocessing)[/\\]")
MODEL_LIBRARY = regex(r"[/\\](?:torch|transformers|triton|flashinfer|safetensors|huggingface_hub)[/\\]")
BENCHMARK = regex(any_of(lambda dialect: dialect.code.benchmark))
WORKER = regex(any_of(lambda dialect: dialect.code.worker))
SCHEDULER = regex(any_of(lambda dialect: dialect.code.scheduler))
REQUEST = regex(any_of(lambda each: each.code.request, r"[/\\](?:starlette|fastapi|uvicorn[/\\]protocols)[/\\]"))
TEARDOWN = regex(r" in (?:signal_handler|_run_finalizers|_exitfunc)$")
_OUTERMOST = regex(r" in (?:<module>|_run_module_as_main|)$|multiprocessing[/\\]process\.py in _bootstrap$")
_LIBRARY_IMPORT = regex(rf"-packages[/\\](?!{_PACKAGE})(?!.{{0,200}}__main__).{{1,200}}\.py in <module>$")
_CRASH_FRAME = regex(r'File "([^"]{1,500})", line \d{1,7},? in (.{1,200})')
# A phase whose code can run inside another's comes first.
_INNER_FIRST: tuple[Phase, ...] = (
    "capturing-graphs", "compiling", "profiling", "downloading", "loading-weights", "warming-up", "allocating-cache",
    "starting-workers", "configuring",
)  # fmt: skip


def is_outermost(frame: str) -> bool:
    """Whether nothing above this frame caught the exception. One that begins in a library's import was caught there."""
    return _OUTERMOST.search(frame) is not None and not _LIBRARY_IMPORT.search(frame)


def stack_of_crash(lines: Iterable[str]) -> list[str]:
    """The crashing thread's frames, outermost first. A fault handler prints them the other way round, among others'."""
    stack, is_other_thread = [], False
    for line in map(str.strip, lines):
        if line.startswith(("Thread 0x", "Current thread 0x")):
            is_other_thread = line.startswith("Thread")
        elif not is_other_thread and (frame := _CRASH_FRAME.match(line)):
            stack.append(f"{frame[1]} in {frame[2]}")
    return stack[::-1]


def phase_of_stack(stack: Sequence[str]) -> Phase | None:
    for phase in _INNER_FIRST:
        for dialect in DIALECTS.values():
            if phase in dialect.code.phases and any(map(re.compile(dialect.code.phases[phase]).search, stack)):
                return phase
    return None
