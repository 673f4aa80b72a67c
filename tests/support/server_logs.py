"""Short logs of each server."""

from tests.support.vllm_logs import fails, starting, text_of, traceback

STAMP = "[2026-03-09 10:00:00] "
SERVING = "The server is fired up and ready to roll!"
LISTENING = "main: server is listening on http://127.0.0.1:8080"
RADEON = "  Device 0: AMD Radeon RX 9070, gfx1201 (0x1201), VMM: no, Wave Size: 32"
LOADING = "srv    load_model: loading model 'm.gguf'"
GAVE_UP = "main: exiting due to model loading error"
NOT_FOUND = "cannot open shared object file: No such file or directory"
NCCL_FAILED = "RuntimeError: NCCL error: unhandled system error (run with NCCL_DEBUG=INFO for details)"


def thrown(what, kind="std::runtime_error"):
    return f"terminate called after throwing an instance of '{kind}'\n  what():  {what}"


def docker(reason):
    return f"docker: Error response from daemon: {reason}\n"


def llama(*lines, build=9000):
    return text_of([f"build_info: b{build}-0123abc"], lines)


def not_loaded(reason):
    return llama(LOADING, f"llama_model_load: error loading model: {reason}", GAVE_UP)


def logged(message):
    return f"time=2026-03-09T10:00:00.000Z level=INFO source=server.go:1 msg={message}"


def died(reason):
    return logged(f'"Load failed" error="llama-server process has terminated: {reason}"')


def ollama(*lines, version="0.24.0"):
    return text_of([logged(f'"Listening on 127.0.0.1:11434 (version {version})"')], lines)


def sglang_says(*lines, **flags):
    arguments = ", ".join(f"{name}={value!r}" for name, value in {"tp_size": 1, **flags}.items())
    return text_of([f"{STAMP}server_args=ServerArgs(model_path='/models/chat', {arguments})"], lines)


def sglang(error, *frames, after=SERVING, **flags):
    first, *rest = traceback(error, "sglang/srt/managers/scheduler.py in run_scheduler_process", *frames)
    return sglang_says(STAMP + after, f"{STAMP}Scheduler hit an exception: {first}", *rest, **flags)


def vllm(error, *frames, **flags):
    return text_of(starting(**flags), fails(0, error, *frames))


def trtllm(error, frame="executor/worker.py in setup", after="Using LLM with PyTorch backend"):
    first, *rest = traceback(error, f"tensorrt_llm/{frame}")
    return text_of(
        ["[TensorRT-LLM] TensorRT LLM version: 1.1.0", after, f"[03/09/2026-10:00:00] [TRT-LLM] [E] {first}"],
        [*rest, "RuntimeError: Executor worker returned error"],
    )


def triton_says(*lines):
    return text_of(['I0309 10:00:00.000000 1 model_lifecycle.cc:473] "loading: chat:1"'], lines)


def triton(reason):
    return triton_says(
        f"E0309 10:00:01.000000 1 model_lifecycle.cc:654] \"failed to load 'chat' version 1: {reason}\"",
        "error: creating server: Internal - failed to load all models",
    )


def tgi(error):
    return text_of(
        ["2026-03-09T10:00:00.000000Z ERROR text_generation_launcher: Method Warmup encountered an error."],
        traceback(error, "text_generation_server/server.py in Warmup"),
        ["Error: WebserverFailed"],
    )


def ovms(*errors):
    lead = "[2026-03-09 10:00:00.000][1]"
    lines = [
        f"{lead}[modelmanager][error][modelmanager.cpp:1] {one}" for one in (*errors, "Couldn't start model manager")
    ]
    return text_of([f"{lead}[serving][info][server.cpp:1] OpenVINO Model Server 2025.2"], lines)
