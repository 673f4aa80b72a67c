"""Requests that fail with no reason in the log get their advice from the route and the launch."""

import pytest

from inferwatch.api import diagnose_text
from tests.support.cures import without_log
from tests.support.server_logs import LISTENING, llama, logged, ollama, sglang_says
from tests.support.vllm_logs import API, ready, said, served, starting, text_of

CHAT, EMBEDDINGS = "/v1/chat/completions", "/v1/embeddings"
TOO_LARGE = "input (702 tokens) is too large to process. increase the physical batch size"
TOO_LONG = logged('"llm embedding error: the input length exceeds the context length"')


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


def llama_refuses(message, context=512):
    slot = f"slot   load_model: id  0 | task -1 | new slot, n_ctx = {context}"
    return llama(slot, LISTENING, *[f"srv    send_error: task id = 1, error: {message}"] * 12)


def ollama_server(route, status, before=()):
    return ollama(*[*before, f'[GIN] 2026/03/09 - 10:00:20 | {status} |  1.1ms |  127.0.0.1 | POST     "{route}"'] * 12)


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
        (sglang(CHAT, 400), "max_tokens", "vLLM"),
        (sglang("/api/chat", 404), "/v1/models", "Ollama's"),
        (sglang(EMBEDDINGS, 400, is_embedding=False) + text_of(served(3)), "split it", "--is-embedding"),
        (ollama_server(EMBEDDINGS, 501), "The server fails", "--embeddings"),
        (ollama_server(f"{CHAT}/chat/completions", 404), "take it off the base URL", "ollama pull"),
        (ollama_server("/v1/responses", 404), "a route", "ollama pull"),
        (llama_refuses("Failed to parse input: No module named 'x'"), "lines above", "install"),
        (sglang(EMBEDDINGS, 400, is_embedding=True), "split it", "--is-embedding"),
        (llama_refuses(TOO_LARGE), "split its texts", "--ubatch-size"),
        (llama_refuses(TOO_LARGE, context=8192), "--ubatch-size 8192", "will not do"),
        (llama_refuses("Prompt contains invalid tokens"), "about a request", "The server fails"),
        (ollama_server("/api/chat", 403), "OLLAMA_ORIGINS", "API key"),
        (ollama_server("/api/chat", 400), "ollama show", "max_tokens"),
        (ollama_server("/api/chat", 404), "ollama pull", "base URL"),
        (ollama_server("/api/generate", 503), "OLLAMA_MAX_QUEUE", "not ready"),
        (ollama_server("/chat/completions", 404), "end their base URL with /v1", "ollama pull"),
        (ollama_server("/v1/api/chat", 404), "take /v1 off", "ollama pull"),
        (ollama_server("/api/rerank", 404), "no route for reranking", "ollama pull"),
        (ollama_server("/api/embeddings", 500, [TOO_LONG]), "/api/embed,", "The server fails"),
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


@pytest.mark.parametrize("route", ["/v1/messages/count_tokens?beta=true", "/api/show"])
def test_what_clients_only_probe_for_is_no_failure(route):
    assert diagnose_text(ollama_server(route, 404)).warnings == ()


def test_a_message_goes_on_past_its_own_quotes():
    line = r'srv    operator(): got exception: {"error":{"code":400,"message":"must be \"text\", not x","type":"y"}}'
    assert warning(llama(LISTENING, *[line] * 12)).title.endswith("not x")


def test_a_launch_without_a_tokenizer_gets_it_back():
    error = said(API, "AssertionError (assert tokenizer is not None)", "ERROR")
    assert warning(vllm(CHAT, 500, before=error, skip_tokenizer_init=True)).fixes[0].unset == ("--skip-tokenizer-init",)


def test_neither_a_key_in_a_route_nor_a_models_output_is_quoted():
    line = r'srv    operator(): got exception: {"error":{"code":500,"message":"Failed to parse {\"a\": \"hunter2\"}"}}'
    found = warning(llama(LISTENING, *[line] * 12)), warning(vllm("/key/sk-hunter2/v1/completions", 404))
    assert "Failed to parse" in found[0].title and "hunter2" not in repr(found)


def test_a_text_that_ollama_cuts_and_embeds_is_no_failure():
    assert diagnose_text(ollama_server("/api/embed", 200, [TOO_LONG])).warnings == ()
