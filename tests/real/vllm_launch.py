"""How to start real vLLM on a CPU, and how to talk to it."""

import json
import os
import re
import subprocess
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from tests.support.background import end_group
from tests.support.programs import eventually, free_port

START_SECONDS = 400
ENVIRONMENT = {
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "OMP_NUM_THREADS": "1",
    "HF_HUB_OFFLINE": "1",
}


@dataclass
class VllmLaunch:
    """One launch, started or not. Whoever starts `command` adds ENVIRONMENT, and sends the output to `log`."""

    command: list[str]
    model: str
    port: int
    log: Path
    process: object = None  # a Popen, once `start` has started it

    @classmethod
    def planned(cls, vllm, model, folder, *flags, ranks=1):
        port = free_port()
        command = [vllm, "serve", model, "--host", "127.0.0.1", "--port", str(port)]
        command += ["--dtype", "float32", "--max-model-len", "1024", "--enforce-eager", "-tp", str(ranks), *flags]
        return cls(command, model, port, folder / f"vllm-{port}.log")

    def start(self, env=None):
        environment = {**os.environ, **ENVIRONMENT, **(env or {})}
        if "--kv-cache-memory-bytes" in self.command:
            del environment["VLLM_CPU_KVCACHE_SPACE"]  # it would replace the flag
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                self.command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    def close(self):
        end_group(self.process.pid)
        self.process.wait()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def text(self):
        return self.log.read_text(errors="replace") if self.log.exists() else ""

    def wait_for(self, pattern):
        def found():
            ended = self.process is not None and self.process.poll() is not None
            match = re.search(pattern, self.text())
            assert match or not ended, self.text()[-4000:]
            return match

        return eventually(found, START_SECONDS)

    def wait_until_ready(self):
        self.wait_for("Application startup complete")
        eventually(self._answers)

    def worker_pid(self, rank):
        return int(self.wait_for(rf"Worker_TP{rank} pid=(\d+)")[1])

    def complete(self, prompt="Once upon a time, in a land far away, there lived", max_tokens=8, **options):
        return self.post("/v1/completions", prompt=prompt, max_tokens=max_tokens, **options)

    def post(self, route, **fields):
        body = json.dumps({"model": self.model, **fields}).encode()
        request = urllib.request.Request(self.url + route, body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=120) as response:
            return json.load(response)

    def _answers(self):
        try:
            with urllib.request.urlopen(f"{self.url}/health", timeout=10):
                return True
        except OSError:
            return False
