"""Short logs of llama-server, Ollama and SGLang."""

from tests.support.vllm_logs import text_of, traceback

STAMP = "[2026-03-09 10:00:00] "
SERVING = "The server is fired up and ready to roll!"
LISTENING = "main: server is listening on http://127.0.0.1:8080"
RADEON = "  Device 0: AMD Radeon RX 9070, gfx1201 (0x1201), VMM: no, Wave Size: 32"


def llama(*lines, build=9000):
    return text_of([f"build_info: b{build}-0123abc"], lines)


def logged(message):
    return f"time=2026-03-09T10:00:00.000Z level=INFO source=server.go:1 msg={message}"


def ollama(*lines, version="0.24.0"):
    return text_of([logged(f'"Listening on 127.0.0.1:11434 (version {version})"')], lines)


def sglang_says(*lines, **flags):
    arguments = ", ".join(f"{name}={value!r}" for name, value in {"tp_size": 1, **flags}.items())
    return text_of([f"{STAMP}server_args=ServerArgs(model_path='/models/chat', {arguments})"], lines)


def sglang(error, *frames, after=SERVING, **flags):
    first, *rest = traceback(error, "sglang/srt/managers/scheduler.py in run_scheduler_process", *frames)
    return sglang_says(STAMP + after, f"{STAMP}Scheduler hit an exception: {first}", *rest, **flags)
