"""A value that the server's parser cannot read. The messages are those of vLLM 0.32, SGLang 1.0 and llama-server."""

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inferwatch.core.diagnosis.fix_text import shell_line
from inferwatch.core.launch.flags import parse_command
from inferwatch.core.rules.meant_json import meant_json
from inferwatch.core.rules.meant_numbers import meant_number
from tests.support.cures import live
from tests.support.vllm_logs import verdict

ARGUMENT = "vllm serve: error: argument {}: {}"
NOT_JSON = "Value {} cannot be converted to <function loads at 0x7f00>."
STRAY = "vllm: error: unrecognized arguments: {}"
FIELD = "1 validation error for {}\n{}\n  Input should be {} [type={}, input_value={}, input_type=str]"
RAISED = "Traceback (most recent call last):\n  File \"/v/vllm/engine/arg_utils.py\", line 1, in create_engine_config\npydantic_core._pydantic_core.ValidationError: "  # fmt: skip


def cause(flags, error, program="vllm serve m"):
    return live([*program.split(), *shlex.split(flags)], error.splitlines())


@pytest.mark.parametrize(
    ("flag", "text", "is_whole", "meant"),
    [
        ("--gpu-memory-utilization", "90%", False, "0.9"),
        ("--gpu-memory-utilization", "85", False, "0.85"),
        ("--gpu-memory-utilization", "0,9", False, "0.9"),
        ("--gpu-memory-utilization", "9", False, None),
        ("--gpu-memory-utilization", "24GB", False, None),
        ("--max-model-len", "32,768", True, "32768"),
        ("--max-model-len", '"4096",', True, "4096"),
        ("--max-model-len", "1.5K", True, "1536"),
        ("--max-model-len", "1.5", True, None),
        ("--max-model-len", "8GB", True, None),
        ("--max-num-seqs", "50%", True, None),
        ("--tensor-parallel-size", "0,1", True, None),
        ("--kv-cache-memory-bytes", "1.1GiB", True, "1181116006"),
        ("--kv-cache-memory-bytes", "1e9", True, "1000000000"),
        ("--kv-cache-memory-bytes", "1e99", True, None),
        ("--cpu-offload-gb", "10G", False, "10"),
        ("--cpu-offload-gb", "512MB", False, "0.5"),
        ("--port", "9000:8000", True, "8000"),
        ("--port", "127.0.0.1:8000", True, None),
        ("--watchdog-timeout", "5m", False, None),
        ("--max-model-len", "128.000", True, None),
    ],
)
def test_the_number_that_was_meant(flag, text, is_whole, meant):
    assert meant_number(flag, text, is_whole) == meant


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        (["{method:mtp,count:3,model:/a/b:c}"], {"method": "mtp", "count": 3, "model": "/a/b:c"}),
        (["method:mtp", "count:3"], {"method": "mtp", "count": 3}),
        (["{a:", "1,", "b:", "[1,2]}"], {"a": 1, "b": [1, 2]}),
        (["{'a': None, 'b': 'True', 'c': FALSE, 'e': .5, 'd': '1'}"], {"a": None, "b": "True", "c": False, "e": 0.5, "d": "1"}),
        (['{"a": "x,y:z", "b": False,}'], {"a": "x,y:z", "b": False}),
        (['{{"a": {{"b": 1}}}}'], {"a": {"b": 1}}),
        (['\'{\\"a\\": 1}\''], {"a": 1}),
        (["{\u201ca\u201d: 1"], {"a": 1}),
        (["image=4,video=1"], {"image": 4, "video": 1}),
        (["a:b:1", "a:c:2"], None),  # the shell has taken inner braces too
        (["{a:1 b:2}"], None),
        (["{a:$N}"], None),
        (["{api_key:sk-123}"], None),
        (["&x {a: *x}"], None),
        (["{a: &x [*x]}"], None),
        (["[https://a.example,https://b.example]"], ["https://a.example", "https://b.example"]),
        (["[a.example:80,b.example:80]"], None),
        (["https://a.example"], None),
        (["{a:no}"], None),
        (["{a:1k}"], None),
        (["{password:123456789}"], None),
        (["{api_keys:[abcdefgh]}"], None),
        (["{url:redis://user:abcdefgh@host:6379}"], None),
        (['{a:"\\U99999999"}'], None),
        (['{a:"\\ud800"}'], None),
        (["{a: &x [1], b: [*x, *x]}"], None),
        (["ngram"], None),
        (['{"a": 1}'], None),
    ],
)  # fmt: skip
def test_the_json_that_was_meant(words, meant):
    assert meant_json(words) == (meant and json.dumps(meant))


WORDS = st.from_regex(r"x[a-z_]{0,6}", fullmatch=True)
LEAVES = st.integers(0, 9999) | st.booleans() | WORDS
TABLES = st.dictionaries(WORDS, LEAVES | st.lists(LEAVES, max_size=3) | st.dictionaries(WORDS, LEAVES), min_size=1, max_size=4)  # fmt: skip


@given(TABLES)
def test_json_comes_back_whole_without_its_quotes_or_as_python_prints_it(table):
    for text in (json.dumps(table, separators=(",", ":")).replace('"', ""), repr(table)):
        meant = meant_json(text.split(" "))
        assert json.loads(meant) == table if meant else "key" in text or "pat" in text


@given(st.text("{}[]:,='\"\\ &*!a1#|>-?%@\n", max_size=14))
def test_any_text_gives_json_or_nothing(text):
    assert (meant := meant_json([text])) is None or isinstance(json.loads(meant), dict | list)


@pytest.mark.parametrize(
    ("flags", "error", "fixed"),
    [
        ("--cpu-offload-gb 10G", ARGUMENT.format("--cpu-offload-gb", "invalid float value: '10G'"), "--cpu-offload-gb 10"),
        ("--gpu-memory-util 90%", ARGUMENT.format("--gpu-memory-utilization", "invalid float value: '90%'"), "--gpu-memory-util 0.9"),
        ("--cuda-graph-max-bs 1,024", ARGUMENT.format("--cuda-graph-max-bs", "invalid int value: '1,024'"), "--cuda-graph-max-bs 1024"),
        ("-tp = 2 --seed 1", ARGUMENT.format("--tensor-parallel-size/-tp", "invalid int value: '='"), "-tp 2 --seed 1"),
        ("--max-model-len=1.5K", ARGUMENT.format("--max-model-len", "Decimals are not allowed with binary suffixes"), "--max-model-len=1536"),
        ("-sc method:mtp n:3", ARGUMENT.format("--speculative-config/-sc", NOT_JSON.format("method:mtp")), """-sc '{"method": "mtp", "n": 3}'"""),
        ("--enforce-eager=True", ARGUMENT.format("--enforce-eager/--no-enforce-eager", "ignored explicit argument 'True'"), "--enforce-eager"),
        ("--enable-lora=0", ARGUMENT.format("--enable-lora/--no-enable-lora", "ignored explicit argument '0'"), "--no-enable-lora"),
        ("--headless=false --seed 1", ARGUMENT.format("--headless", "ignored explicit argument 'false'"), "--seed 1"),
        ("--enable-prefix-caching false --enforce-eager true", STRAY.format("false true"), "--no-enable-prefix-caching --enforce-eager"),
        ("--seed 1 --enforce-eager 1", STRAY.format("1"), "--seed 1 --enforce-eager"),
        ("'--dtype half' '--seed 3'", STRAY.format("--dtype half --seed 3"), "--dtype half --seed 3"),
        ("--gpu-memory-utilization 85", RAISED + FIELD.format("CacheConfig", "gpu_memory_utilization", "less than or equal to 1", "less_than_equal", "85.0"), "--gpu-memory-utilization 0.85"),
        ("""--speculative-config '{"method":"n-gram"}'""", RAISED + FIELD.format("SpeculativeConfig", "method", "'ngram' or 'mtp'", "literal_error", "'n-gram'"), """--speculative-config '{"method":"ngram"}'"""),
        ("--kv-transfer-config.kv_role both", ARGUMENT.format("--kv-transfer-config", FIELD.format("KVTransferConfig", "kv_role", "'kv_producer' or 'kv_both'", "literal_error", "'both'")), "--kv-transfer-config.kv_role kv_both"),
        ("""-cc '{"custom_ops": "all"}'""", ARGUMENT.format("--compilation-config/-cc", FIELD.format("CompilationConfig", "custom_ops", "a valid array", "list_type", "'all'")), """-cc '{"custom_ops": ["all"]}'"""),
        ("-cc 3", ARGUMENT.format("--compilation-config/-cc", "1 validation error for CompilationConfig\n  Input should be an object"), """-cc '{"mode": 3}'"""),
    ],
)  # fmt: skip
def test_the_first_fix_keeps_what_the_user_meant(flags, error, fixed):
    found = cause(flags, error)
    assert found.fixes[0].say == found.advice[0]
    assert shell_line(found.fixes[0]) == f"vllm serve m {fixed}"


def test_other_servers_get_the_same():
    error = "sglang serve: error: argument --tool-call-parser: qwen25 was removed in SGLang 1.0; use qwen"
    assert cause("--tool-call-parser qwen25", error, "sglang serve m").fixes[0].set == {"--tool-call-parser": "qwen"}
    error = 'build_info: b9000-0123abc\nerror while handling argument "--chat-template-kwargs": [json.exception.parse_error.101] parse error'
    [fix] = cause("--chat-template-kwargs {a:false}", error, "llama-server -m m.gguf").fixes
    assert fix.command[-1] == '{"a": false}'


@pytest.mark.parametrize(
    ("flags", "error", "said"),
    [
        ("-tp auto", ARGUMENT.format("--tensor-parallel-size/-tp", "invalid int value: 'auto'"), "a whole number"),
        ("-tp '${TP}'", ARGUMENT.format("--tensor-parallel-size/-tp", "invalid int value: '${TP}'"), "Nothing has expanded ${TP}"),
        ("--api-key --seed 1", ARGUMENT.format("--api-key", "expected at least one argument"), "empty or not set"),
        ("--allowed-origins '*'", ARGUMENT.format("--allowed-origins", "invalid loads value: '*'"), "single quotes"),
        ("--cudagraph-capture-sizes 1,128,256", ARGUMENT.format("--cudagraph-capture-sizes", "invalid int value: '1,128,256'"), "1 128 256"),
        ("--config c.yaml --tokenizer t", ARGUMENT.format("--tokenizer-mode", "expected one argument"), "Give --tokenizer-mode a value"),
        ("--config c.yaml", ARGUMENT.format("--max-num-seqs", "invalid int value: '1k'"), "1024. It is not in the command"),
        ("'--api-key sk-1234567890'", STRAY.format("--api-key sk-1234567890"), "separate words"),
        ("--host --port 8001", ARGUMENT.format("--host", "expected one argument"), "empty or not set"),
        ("--port 127.0.0.1:8001", ARGUMENT.format("--port", "invalid int value: '127.0.0.1:8001'"), "after --host"),
        ("--allowed-origins localhost:3000", ARGUMENT.format("--allowed-origins", "invalid loads value: 'localhost:3000'"), "single quotes"),
        ("--max-num-seqs 1k --max-num-seqs 8", ARGUMENT.format("--max-num-seqs", "invalid int value: '1k'"), "1024"),
        ("--enforce-eager true --no-enforce-eager", STRAY.format("true"), "A switch takes no"),
        ("--middleware a.check '--middleware b.log'", STRAY.format("--middleware b.log"), "separate words"),
        ("--lora-modules /a --enable-lora", "vllm serve: error: Invalid JSON format for --lora-modules: /a", "NAME=PATH"),
    ],
)  # fmt: skip
def test_what_cannot_be_mended_is_named_and_no_card_or_guard_is_dropped(flags, error, said):
    found = cause(flags, error)
    assert said in found.advice[0] and found.fixes == ()
    assert not any(word in " ".join(found.advice) for word in ("--help", "upgrade", "1234567890"))


def test_of_two_refused_fields_the_users_own_is_named():
    fields = (FIELD.format("SchedulerConfig", key, "at least 1", "greater_than_equal", 0) for key in ("max_num_batched_tokens", "max_num_seqs"))  # fmt: skip
    first, second = fields
    found = cause("--max-num-seqs 0", RAISED + first + "\n" + second.partition("\n")[2])
    assert found.advice == ("The value of --max-num-seqs should be at least 1.", "Start without --max-num-seqs.")


@pytest.mark.parametrize(("text", "is_a_fix"), [("{a:b}", True), ("{'a':'b; rm x'}", False)])
def test_json_from_a_log_alone_is_a_fix_only_if_each_word_is_a_checked_value(text, is_a_fix):
    found = verdict([ARGUMENT.format("--hf-overrides", NOT_JSON.format(text))]).cause
    assert found.advice[0].startswith("Write --hf-overrides") and bool(found.fixes) == is_a_fix


HANDLING = 'error while handling argument "{}": {}'


@pytest.mark.parametrize(
    ("flags", "error", "fixed"),
    [
        ("'-c 512' '-np 1'", "error: invalid argument: -c 512", "-c 512 -np 1"),
        ("--metrics=true", "error: invalid argument: --metrics=true", "--metrics"),
        ("--jinja false", "error: invalid argument: false", "--no-jinja"),
        ("--top-k none", HANDLING.format("--top-k", "stoi"), ""),
        ("-fa no", HANDLING.format("-fa", "error: unknown value for --flash-attn: 'no'"), "-fa off"),
        ("--spec-type mtp", HANDLING.format("--spec-type", "unknown speculative type: mtp"), "--spec-type draft-mtp"),
        ("""--chat-template-kwargs '{"a":' '1}'""", HANDLING.format("--chat-template-kwargs", "[json.exception.parse_error.101]"), """--chat-template-kwargs '{"a": 1}'"""),
    ],
)  # fmt: skip
def test_llama_servers_first_fix(flags, error, fixed):
    found = cause(flags, f"build_info: b9222-0123abc\n{error}", "llama-server -m m.gguf")
    assert shell_line(found.fixes[0]) == f"llama-server -m m.gguf {fixed}".strip()


def test_a_model_after_the_flag_stays():
    found = cause("--limit-mm-per-prompt image=4 m", ARGUMENT.format("--limit-mm-per-prompt", NOT_JSON.format("image=4")), "vllm serve")  # fmt: skip
    assert found.fixes[0].command[2:] == ("--limit-mm-per-prompt", '{"image": 4}', "m")


@pytest.mark.parametrize("choice", ["--trust-remote-code", "-trust-remote-cod; id"])
def test_a_listed_choice_enters_a_command_only_as_a_checked_value(choice):
    error = FIELD.format("CacheConfig", "block_size", f"'{choice}' or 'b'", "literal_error", "'--trust-remote-cod'")
    assert [fix.set for fix in cause("--block-size 16", RAISED + error).fixes] == [{}]


def test_a_secret_in_one_word_with_its_flag_is_filed_under_that_flag():
    assert parse_command(["--api-key sk-1234567890", "--seed=1"]) == {"api_key": "sk-1234567890", "seed": "1"}
