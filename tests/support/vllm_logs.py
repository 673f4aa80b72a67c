"""Builds small vLLM logs, a part at a time."""

from inferwatch.api import diagnose_text

SITE = "/venv/lib/python3.12/site-packages"
RUNNER = "vllm/v1/worker/gpu_model_runner.py in "
STAMP = "03-09 10:15:42"
OUT_OF_MEMORY = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 15.50 GiB of "
    "which 0.10 GiB is free. Including non-PyTorch memory, this process has 15.30 GiB memory in use."
)
PEER_CLOSED = "RuntimeError: [pair.cc:534] Connection closed by peer [127.0.0.1]:4000"
API, ENGINE = "(APIServer pid=10) ", "(EngineCore_DP0 pid=20) "


def worker(rank):
    return f"(Worker_TP{rank} pid={100 + rank}) "


def said(who, message, level="INFO", stamp=STAMP, place="core.py:1"):
    return [f"{who}{level} {stamp} [{place}] {message}"]


def traceback(error, *frames):
    lines = ["Traceback (most recent call last):"]
    for frame in frames or ("vllm/v1/worker/gpu_worker.py in execute_model",):
        path, _, function = frame.partition(" in ")
        lines += [
            f'  File "{SITE}/{path}", line 7, in {function}',
            "    output = self.call()",
            "             ^^^^^^^^^^^",
        ]
    return [*lines, *error.split("\n")]


def logged(who, lines, level="ERROR", place="multiproc_executor.py:822"):
    return [f"{who}{level} {STAMP} [{place}] {line}" for line in lines]


def raw(who, lines):
    return [who + line for line in lines]


def starting(ranks=4, version="0.13.0", **flags):
    arguments = {"model": "/models/chat", "tensor_parallel_size": ranks, **flags}
    return [
        *said(API, f"vLLM API server version {version}", stamp="03-09 10:14:00"),
        *said(API, f"non-default args: {arguments}", stamp="03-09 10:14:00"),
        *said(
            ENGINE,
            f"Initializing a V1 LLM engine (v{version}) with config: model='/models/chat'",
            stamp="03-09 10:14:10",
        ),
        *(
            said(worker(rank), "Starting to load model /models/chat...", stamp="03-09 10:14:30")[0]
            for rank in range(ranks)
        ),
    ]


def ready():
    return [f"{API}INFO:     Application startup complete."]


def served(count=1):
    return [f'{API}INFO:     127.0.0.1:5000 - "POST /v1/chat/completions HTTP/1.1" 200 OK'] * count


def fails(rank, error, *frames):
    return logged(worker(rank), ["WorkerProc hit an exception.", *traceback(error, *frames)])


def died(rank, code="None"):
    return said(
        ENGINE, f"Worker proc VllmWorker-{rank} died unexpectedly (exit code: {code}), shutting down executor.", "ERROR"
    )


def gave_up():
    error = "RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}"
    return raw(
        API, traceback(error, "../../../bin/vllm in <module>", "vllm/v1/engine/utils.py in wait_for_engine_startup")
    )


def stop():
    return said(API, "Shutting down FastAPI HTTP server.", stamp="03-09 11:00:00")


def interleaved(*parts):
    return [part[row] for row in range(max(map(len, parts))) for part in parts if row < len(part)]


def text_of(*parts):
    return "".join(f"{line}\n" for part in parts for line in part)


def verdict(*parts, **options):
    return diagnose_text(text_of(*parts), **options)
