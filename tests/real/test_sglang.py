"""Real SGLang on a CPU, with a stand-in for its compiled kernels."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from inferwatch.collectors.preflight.python_server import PythonServer
from inferwatch.core.preflight.fit.command import SGLANG, read_command
from inferwatch.core.preflight.flags import unknown_flags
from inferwatch.core.preflight.servers import SERVERS
from inferwatch.core.preflight.values import unknown_value
from tests.real.clients import clients, limit_of, watched
from tests.real.test_fixes import answer_after, cause_of, with_flags
from tests.real.vllm_launch import START_SECONDS, VllmLaunch
from tests.support.programs import eventually, free_port

pytestmark = pytest.mark.real
ON_A_CPU = {"SGLANG_USE_CPU_ENGINE": "1", "HF_HUB_OFFLINE": "1"}
ASK_SGLANG = """
import argparse, json
from sglang.srt.layers.quantization import QUANTIZATION_METHODS
from sglang.srt.server_args import ServerArgs
ServerArgs.add_cli_args(parser := argparse.ArgumentParser())
flags = parser._option_string_actions
choices = {flag: [str(one) for one in action.choices or () if one is not None] for flag, action in flags.items()}
print(json.dumps([choices, list(QUANTIZATION_METHODS)]))
"""
FAILURES = {
    "another server's flag": ("bad-argument", "--max-model-len 512"),
    "removed flag": ("bad-argument", "--disable-cuda-graph"),
    "removed value": ("bad-argument", "--tool-call-parser qwen25"),
    "shortened type": ("bad-argument", "--dtype bf16"),
    "context beyond the model": ("sglang-context-too-long", "--context-length 9000"),
    "no room for the cache": ("sglang-no-room-for-cache", "--mem-fraction-static 0.001"),
    "flags that exclude each other": ("sglang-bad-arguments", "--enable-hierarchical-cache --disable-radix-cache"),
}


def command(model, port, flags):
    usual = [
        (os.environ["INFERWATCH_TEST_SGLANG"], "serve", "--model-path", model),
        ("--port", str(port)),
        ("--device", "cpu"),
        ("--attention-backend", "torch_native"),
        ("--max-total-tokens", "2048"),
    ]
    return with_flags(usual, flags.split(), None)


def test_check_takes_every_flag_and_value():
    sglang = os.environ["INFERWATCH_TEST_SGLANG"]
    printed = subprocess.check_output([Path(sglang).with_name("python"), "-c", ASK_SGLANG], text=True)
    choices, methods = json.loads(printed.splitlines()[-1])
    installed = PythonServer(SERVERS[SGLANG], [sglang], os.environ)
    assert list(unknown_flags(read_command([sglang, "serve", *choices]), installed.flags(), "", True)) == []
    limited = {flag: words for flag in choices if (words := installed.values(flag[2:].replace("-", "_")))}
    print(f"\n{len(choices)} flags, {len(limited)} with a list of values")
    assert limited.keys() >= {"--dtype", "--kv-cache-dtype", "--attention-backend", "--tool-call-parser"}
    assert all(map(installed.knows_quantisation, methods))
    for flag, words in limited.items():
        assert choices[flag] and not any(list(unknown_value(flag, one, words, "", True)) for one in choices[flag]), flag


@pytest.mark.parametrize(("rule", "flags"), FAILURES.values(), ids=FAILURES)
def test_it_answers_after_the_first_fix(stage, vllm_model, rule, flags):
    environment = os.environ | ON_A_CPU
    cause = cause_of(stage, command(vllm_model, free_port(), flags), environment)
    assert cause["rule"] == rule
    body = {"model": "any", "prompt": "Once upon a time", "max_tokens": 4, "ignore_eos": True}
    assert answer_after(cause["fixes"][0], environment, stage.folder / "fixed.log", body)["completion_tokens"] == 4


def test_its_tokens_and_its_batch_limit_show_while_requests_run(cli, vllm_model, tmp_path):
    port = free_port()
    words = command(vllm_model, port, "--enable-metrics --max-running-requests 1 --decode-log-interval 10")
    launch = VllmLaunch(words, vllm_model, port, tmp_path / "sglang.log").start(ON_A_CPU)
    try:
        eventually(lambda: "fired up" in launch.text(), START_SECONDS)
        with clients(4, lambda: launch.complete(max_tokens=1500, ignore_eos=True)):  # none ends while we watch
            server = watched(cli, 30, "--pid", launch.process.pid)
    finally:
        launch.close()
    assert (server["server"], server["state"], server["warnings"]) == ("sglang", "ready", [])
    assert server["metrics"]["generated_tokens_per_second"] > 0 and limit_of(server) == "batch-limit"
