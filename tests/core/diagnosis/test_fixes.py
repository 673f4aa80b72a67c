"""The corrected command, and what a live launch adds to its log's advice."""

import pytest

from inferwatch.core import events
from inferwatch.core.diagnosis.fix_text import shell_line
from inferwatch.core.dialects import DIALECTS
from inferwatch.core.launch.command_line import CommandLine
from inferwatch.core.preflight.problem import Problem, Remedy
from inferwatch.core.rules.versions import simplified
from tests.support.cures import live
from tests.support.server_logs import sglang
from tests.support.vllm_logs import OUT_OF_MEMORY, fails, gave_up, starting, verdict

LOADING = "vllm/v1/worker/gpu_model_runner.py in load_model"
TOO_LONG = "ValueError: 0.35 GiB KV cache is needed, which is larger than the available. The estimated maximum model length is 4000."


@pytest.mark.parametrize(
    ("command", "settings", "unset", "changed"),
    [
        ("vllm serve m -tp 2 --port 1", {"--tensor-parallel-size": "1"}, [], "vllm serve m -tp 1 --port 1"),
        ("vllm serve m --max_model_len=9 --port 1", {"--max-model-len": "8"}, [], "vllm serve m --max_model_len=8 --port 1"),
        ("vllm serve m --port 1 --port 2", {"--port": "3"}, [], "vllm serve m --port 3 --port 3"),
        ("vllm serve m --max-len 9 --port 1", {"--max-model-len": "9"}, ["--max-len"], "vllm serve m --max-model-len 9 --port 1"),
        ("vllm serve --enforce-eager m", {}, ["--enforce-eager"], "vllm serve m"),
        ("vllm serve m --enable-prefix-caching", {"--no-enable-prefix-caching": ""}, [], "vllm serve m --no-enable-prefix-caching"),
        ("vllm serve m --speculative-config.method mtp", {}, ["--speculative-config"], "vllm serve m"),
        ("vllm serve m -cc.mode=3 -cc.backend eager", {}, ["--compilation-config"], "vllm serve m"),
        ("numactl --port 0 vllm serve m", {"--port": "3"}, [], "numactl --port 0 vllm serve m --port 3"),
    ],
)  # fmt: skip
def test_a_change_keeps_the_users_order_and_spelling(command, settings, unset, changed):
    assert " ".join(CommandLine(command.split(), DIALECTS["vllm"]).changed(settings, unset)) == changed


def test_a_fix_is_the_users_command_and_masks_its_secrets():
    fix = live(
        "vllm serve m --api-key sk-1234567890 --max-model-len=8192", starting(1), fails(0, TOO_LONG), gave_up()
    ).fixes[0]
    assert fix.command[-3:] == ("--api-key", "sk-1234567890", "--max-model-len=3584")
    assert "1234567890" not in shell_line(fix)


@pytest.mark.parametrize("command", ["", "bash start.sh"])
def test_without_the_servers_own_command_a_fix_is_only_the_change(command):
    fix = live(command, starting(1), fails(0, TOO_LONG), gave_up()).fixes[0]
    assert (fix.set, fix.command) == ({"--max-model-len": "3584"}, None)


def test_a_cache_that_is_set_in_bytes_gets_room_for_two_requests():
    fixes = verdict(starting(kv_cache_memory_bytes=1000), fails(0, TOO_LONG)).cause.fixes
    assert [fix.set for fix in fixes[:2]] == [{"--max-model-len": "4000"}, {"--kv-cache-memory-bytes": str(3 << 28)}]


@pytest.mark.parametrize(
    ("error", "settings", "unset"),
    [
        ("vllm: error: unrecognized arguments: --max-model-length 512", {"--max-model-len": "512"}, ("--max-model-length",)),
        ("vllm: error: unrecognized arguments: --context-length 512", {"--max-model-len": "512"}, ("--context-length",)),
        ("vllm: error: unrecognized arguments: --enforce-eagre", {"--enforce-eager": ""}, ("--enforce-eagre",)),
        ("vllm: error: unrecognized arguments: --swap-space 4", {}, ("--swap-space",)),
        ("vllm: error: argument --dtype: invalid choice: 'bf16' (choose from 'auto', 'bfloat16', 'half')", {"--dtype": "bfloat16"}, ()),
    ],
)  # fmt: skip
def test_a_refused_flag_is_replaced_by_what_was_meant(error, settings, unset):
    fix = verdict([error]).cause.fixes[0]
    assert (fix.set, fix.unset) == (settings, unset)


def test_the_sizes_that_divide_the_heads_are_named():
    error = "ValueError: Total number of attention heads (28) must be divisible by tensor parallel size (8)."
    fix = verdict(starting(8), fails(0, error)).cause.fixes[0]
    assert "1, 2, 4, 7, 14, 28" in fix.say and fix.set == {"--tensor-parallel-size": "4"}


@pytest.mark.parametrize(
    ("installed", "required", "line"),
    [("5.1.0", ">=4.56", "'transformers>=4.56,<5'"), ("4.40.0", ">=4.56,<5", "'transformers>=4.56,<5'")],
)
def test_a_live_launch_gets_the_pip_line_for_the_package_in_the_traceback(installed, required, line):
    software = events.SoftwareRead(
        time=1, packages={"transformers": installed}, requirements={"transformers": required}
    )
    error = fails(0, "ImportError: cannot import name 'X' from 'transformers.utils'")
    assert (
        live("vllm serve m", starting(1), error, gave_up(), before=[software]).advice[0].endswith(f"pip install {line}")
    )


@pytest.mark.parametrize("package", ["sgl-kernel", "sglang-kernel"])
def test_a_renamed_package_has_the_name_that_this_release_requires(package):
    software = events.SoftwareRead(time=1, packages={}, requirements={package: "==0.4"})
    log = sglang("ModuleNotFoundError: No module named 'sgl_kernel'").splitlines()
    assert live("sglang serve --model-path m", log, before=[software]).advice[0].endswith(f"'{package}==0.4'")


@pytest.mark.parametrize(
    ("flags", "error", "dropped"),
    [
        ("--enable-hierarchical-cache --disable-radix-cache", "enable-hierarchical-cache and disable-radix-cache exclude each other", ["--enable-hierarchical-cache", "--disable-radix-cache"]),
        ("--page-size 64", "chunked_prefill_size must be divisible by page_size", ["--page-size"]),
        ("--tp 3 --api-key k", "tp_size must be even with an api_key for this model_path", []),
    ],
)  # fmt: skip
def test_each_given_flag_that_the_error_names_can_be_left_out(flags, error, dropped):
    lines = sglang(f"AssertionError: {error}", "sglang/srt/server_args.py in check_server_args").splitlines()
    cause = live(f"sglang serve --model-path m {flags}", lines)
    assert "The message is about" in cause.advice[0]
    assert [flag for fix in cause.fixes for flag in fix.unset] == dropped


def test_no_version_is_guessed_for_a_package_built_for_another_torch():
    software = events.SoftwareRead(time=1, packages={"torchvision": "0.24.1"})
    error = fails(0, "RuntimeError: operator torchvision::nms does not exist")
    assert "pip install" not in " ".join(live("vllm serve m", starting(1), error, gave_up(), before=[software]).advice)


def test_a_range_of_versions_keeps_only_its_tightest_bounds():
    assert simplified(">=2.9.0,>=2.12.0,<3,<2.20,!=2.13") == "!=2.13,<2.20,>=2.12.0"


@pytest.mark.parametrize(
    ("pins", "second"), [({}, "pip install -U jinja2"), ({"jinja2": "==2.11"}, "Change the version of jinja2")]
)
def test_a_version_that_pip_allows_is_only_a_guess_and_its_caller_may_be_too_old(pins, second):
    software = events.SoftwareRead(time=1, packages={"markupsafe": "3.0.2", "jinja2": "2.11"}, requirements=pins)
    error = fails(
        0, "ImportError: cannot import name 'soft_unicode' from 'markupsafe'", "jinja2/filters.py in <module>"
    )
    advice = live("vllm serve m", starting(1), error, gave_up(), before=[software]).advice
    assert "may be too new" in advice[0] and second in advice[1]


def conflict(name):
    remedy = Remedy(f"Install it: /venv/bin/python -m pip install '{name}>=2'")
    return Problem(rule="package-version", certain=False, title=f"It asks for {name}>=2", remedies=(remedy,))


@pytest.mark.parametrize(
    ("error", "module", "package", "explains"),
    [
        ("TypeError: an integer is required", "zmq", "pyzmq", True),
        ("ValueError: Invalid multiprocess mode: mostrecent", "prometheus_client", "prometheus-client", True),
        ("ImportError: tokenizers<0.21 is required for a normal functioning of this module", "transformers", "transformers", True),
        ("TypeError: an integer is required", "zmq", "numba", False),
        ("TypeError: an integer is required", "torch", "torch", False),
        ("zmq.error.ZMQError: Address already in use", "zmq", "pyzmq", False),
    ],
)  # fmt: skip
def test_a_conflict_explains_an_odd_error_from_within_its_package(error, module, package, explains):
    checked = events.LaunchChecked(time=1, pid=10, problems=(conflict(package),))
    advice = live(
        "vllm serve m", starting(1), fails(0, error, f"{module}/a.py in f"), gave_up(), before=[checked]
    ).advice
    assert advice[0].startswith("It asks for") == explains
    assert " ".join(advice).count("pip install") == explains


def test_a_conflict_in_its_importer_does_not_explain_a_missing_module():
    checked = events.LaunchChecked(time=1, pid=10, problems=(conflict("transformers"),))
    error = fails(0, "ModuleNotFoundError: No module named 'tiktoken'", "transformers/a.py in f")
    assert "pip install 'tiktoken'" in live("vllm serve m", starting(1), error, gave_up(), before=[checked]).advice[0]


def test_only_a_conflict_in_the_package_that_failed_explains_it_and_its_pip_line_stands_once():
    def advice(*names):
        software = events.SoftwareRead(time=1, packages={"openai": "1.6"}, requirements={"openai": ">=2"})
        checked = events.LaunchChecked(time=1, pid=10, problems=tuple(map(conflict, names)))
        error = fails(0, "ImportError: cannot import name 'X' from 'openai.types'")
        return " ".join(live("vllm serve m", starting(1), error, gave_up(), before=[software, checked]).advice)

    assert "numba" not in advice("numba")
    both = advice("numba", "openai")
    assert both.startswith("It asks for openai") and both.count("pip install") == 1


def test_what_the_check_saw_comes_first_if_it_explains_the_cause():
    more_cards = Remedy("Use two cards.", {"--tensor-parallel-size": "2"})
    problems = (
        Problem(rule="weights-truncated", certain=True, title="model-00002.safetensors is cut short"),
        Problem(rule="may-not-fit", certain=True, title="The weights need 30 GiB", remedies=(more_cards,)),
    )

    def cause_of(error):
        checked = events.LaunchChecked(time=1, pid=10, problems=problems)
        return live("vllm serve m", starting(1), fails(0, error, LOADING) if error else [], gave_up(), before=[checked])

    assert (
        cause_of("SafetensorError: Error while deserializing header").advice[0]
        == "model-00002.safetensors is cut short."
    )
    assert "cut short" in cause_of(None).advice[0]
    assert cause_of(OUT_OF_MEMORY).fixes[0].command == ("vllm", "serve", "m", "--tensor-parallel-size", "2")
    assert not any("GiB" in text or "cut short" in text for text in cause_of("KeyError: 1").advice)


@pytest.mark.parametrize("is_checked", [False, True])
def test_a_fix_keeps_the_wrapper_that_the_process_no_longer_shows(is_checked):
    two_cards = Remedy("Use two cards.", {"--tensor-parallel-size": "2"})
    problems = (Problem(rule="may-not-fit", certain=True, title="The weights need 30 GiB", remedies=(two_cards,)),)
    before = [
        events.ServerFound(time=1, pid=10, command=("vllm", "serve", "m")),
        events.LaunchChecked(time=1, pid=10, problems=problems if is_checked else ()),
    ]
    error = fails(0, OUT_OF_MEMORY if is_checked else TOO_LONG, LOADING)
    cause = live("numactl -N 0 vllm serve m", starting(1), error, gave_up(), before=before)
    assert {fix.command[:4] for fix in cause.fixes} == {("numactl", "-N", "0", "vllm")}
