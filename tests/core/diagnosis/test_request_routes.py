"""Requests that fail with no reason in the log get their advice from the route and the launch."""

import pytest

from inferwatch.api import diagnose_text
from tests.support.cures import without_log
from tests.support.server_logs import LISTENING, llama, sglang_says
from tests.support.vllm_logs import API, ready, said, starting, text_of

CHAT, EMBEDDINGS = "/v1/chat/completions", "/v1/embeddings"


def refused(route, status):
    return [f'INFO:     127.0.0.1:5000 - "POST {route} HTTP/1.1" {status} X'] * 12


def vllm(route, status, tasks=("generate",), before=(), **flags):
    supported = said(API, f"Supported tasks: {list(tasks)}") if tasks else []
    failures = [line for one in refused(route, status) for line in (*before, one)]
    return text_of(starting(**flags), supported, ready(), failures)


def sglang(route, status, *lines, **flags):
    return sglang_says(*lines, "The server is fired up and ready to roll!", *refused(route, status), **flags)


def llama_server(route, status):
    return llama(LISTENING, *[f"srv  log_server_r: done request: POST {route} 127.0.0.1 {status}"] * 12)


def warning(log):
    (found,) = (one for one in diagnose_text(log).warnings if one.rule == "requests-failing")
    return found


@pytest.mark.parametrize(
    ("log", "cure", "not_this"),
    [
        (vllm(CHAT, 404, ["embed", "token_embed"]), "writes no text", "/v1/models"),
        (vllm(CHAT, 404), "/v1/models", "writes no text"),
        (vllm(CHAT, 404, tasks=()), "/v1/models", "writes no text"),
        (vllm(CHAT, 401, ["embed"]), "API key", "writes no text"),
        (vllm(EMBEDDINGS, 404, ["classify"]), "makes no embeddings", "--convert"),
        (vllm(EMBEDDINGS, 400, ["embed"]), "split it", "max_tokens"),
        (vllm("/v1/rerank", 404), "--runner pooling", "/v1/models"),
        (vllm("/v1/rerank", 404, ["embed"]), "/v1/models", "--runner pooling"),
        (vllm("/chat/completions", 404), "end their base URL with /v1", "/v1/models"),
        (vllm("/v1/v1/messages?beta=true", 404), "take it off the base URL", "beta"),
        (vllm("/api/chat", 404), "Ollama's", "/v1/models"),
        (vllm(CHAT, 400, model="/models/base"), "no chat template", "Exception"),
        (vllm(CHAT, 400, enable_auto_tool_choice=True), "longer than the context", "tool"),
        (sglang(CHAT, 400, is_embedding=True), "only makes embeddings", "max_tokens"),
        (sglang(CHAT, 400, "No HuggingFace chat template found"), "--chat-template", "max_tokens"),
        (sglang(CHAT, 400), "max_tokens", "template"),
        (sglang(EMBEDDINGS, 400, is_embedding=True), "split it", "--is-embedding"),
    ],
    ids=without_log,
)
def test_the_advice_fits_the_route(log, cure, not_this):
    advice = " ".join(warning(log).advice)
    assert cure in advice and not_this not in advice


@pytest.mark.parametrize(
    ("log", "settings"),
    [
        (vllm(EMBEDDINGS, 404), {"--runner": "pooling", "--convert": "embed"}),
        (sglang(EMBEDDINGS, 400, is_embedding=False), {"--is-embedding": ""}),
        (llama_server(EMBEDDINGS, 501), {"--embeddings": ""}),
        (llama_server("/v1/rerank", 501), {"--reranking": ""}),
        (llama_server(EMBEDDINGS, 400), {"--pooling": "mean"}),
    ],
    ids=lambda value: "",
)
def test_a_route_that_is_off_gets_its_flag(log, settings):
    assert warning(log).fixes[0].set == settings


def test_a_line_that_only_names_the_request_is_no_reason():
    caught = said(API, "Exception caught. Request id: None", "ERROR", place="exception.py:16")
    found = warning(vllm(CHAT, 400, before=caught))
    assert (found.title, found.evidence[1]) == ("12 requests in a row failed with HTTP 400", f"POST {CHAT} 400")


def test_a_route_that_few_of_the_failures_have_explains_nothing():
    others = [line for number in range(3) for line in refused(f"/other/{number}", 404)]
    assert "/v1/models" in warning(vllm("/chat/completions", 404) + text_of(others)).advice[0]


@pytest.mark.parametrize(
    ("reason", "cure"),
    [
        ("Failed to load audio via soundfile: ModuleNotFoundError(\"No module named 'soundfile'\")", "'vllm[audio]'"),
        ("ModuleNotFoundError: No module named 'widgets.core'", "the module widgets,"),
        ("Failed to read the widget", "its answer to them says why"),
    ],
)
def test_a_logged_reason_leaves_no_room_for_a_guess(reason, cure):
    (advice,) = warning(vllm(CHAT, 400, before=said(API, reason, "ERROR"))).advice
    assert cure in advice and "max_tokens" not in advice
