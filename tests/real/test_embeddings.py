"""Real vLLM, asked for embeddings."""

from dataclasses import replace
from functools import partial
from urllib.error import HTTPError

import pytest

from tests.real.clients import clients, watched

pytestmark = pytest.mark.real


def warning_after(request, launch, cli):
    for _ in range(6):
        with pytest.raises(HTTPError):
            request()
    (warning,) = watched(cli, 1, "--pid", launch.process.pid)["warnings"]
    return warning


def test_the_fix_for_a_missing_route_gives_embeddings_and_then_no_advice_for_chat(start_vllm, cli):
    launch = start_vllm("--no-enable-prefix-caching")
    launch.wait_until_ready()
    embed = partial(launch.post, "/v1/embeddings", input=["a few words " * 100] * 2)
    fix = warning_after(embed, launch, cli)["fixes"][0]
    launch.close()
    better = replace(launch, command=fix["command"]).start()
    try:
        better.wait_until_ready()
        assert embed()["data"][0]["embedding"]
        with clients(4, embed):
            limit = watched(cli, 30, "--pid", better.process.pid)["bottleneck"]
        assert (limit["rule"], limit["fixes"]) == ("prefill", [])
        assert "writes no text" in warning_after(better.complete, better, cli)["advice"][0]
    finally:
        better.close()
