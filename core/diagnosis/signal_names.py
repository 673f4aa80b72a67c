"""The signal that a log means, however it spells it."""

from __future__ import annotations

_LINUX_SIGNALS = {4: "SIGILL", 6: "SIGABRT", 7: "SIGBUS", 9: "SIGKILL", 11: "SIGSEGV"}
_SIGNAL_WORDS = {"killed": 9, "segmentation": 11, "segfault": 11, "illegal": 4, "bus": 7, "abort": 6, "aborted": 6}


def signal_name(word: str) -> str:
    """From "-9", "137", "KILL", "SIGKILL" or "Killed"."""
    word = word.lstrip("-").partition(" ")[0].lower()
    number = int(word) % 128 if word.isdigit() and len(word) < 4 else _SIGNAL_WORDS.get(word)
    return _LINUX_SIGNALS.get(number or 0) or "SIG" + word.upper().removeprefix("SIG")
