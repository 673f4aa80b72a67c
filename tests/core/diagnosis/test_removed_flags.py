"""A removed flag gives way to what took its place, in a log's advice and in `check`."""

import shlex

import pytest

from inferwatch.api import diagnose_text
from inferwatch.core.diagnosis.foreseen import with_foreseen
from inferwatch.core.dialects import DIALECTS
from inferwatch.core.launch.command_line import flag_name
from inferwatch.core.preflight.fit.command import read_command
from inferwatch.core.preflight.flags import removed_flags, unknown_flags
from inferwatch.core.rules.changes import parse_change
from inferwatch.core.rules.loading import builtin_rules
from inferwatch.core.rules.settings import flags_of, settings_of
from inferwatch.core.snapshot import Fix, Notice
from tests.support.cures import live
from tests.support.server_logs import LOADING, llama

VLLM, SGLANG = "vllm: error: unrecognized arguments: ", "sglang serve: error: "


@pytest.mark.parametrize(
    ("log", "settings", "unset"),
    [
        (f"{VLLM}--task embed", {"--runner": "pooling", "--convert": "embed"}, ("--task",)),
        (f"{VLLM}--task auto --swap-space 4 --disable-log-requests", {}, ("--task", "--swap-space", "--disable-log-requests")),
        (
            f"{VLLM}--speculative-model [ngram] --num_speculative_tokens=5",
            {"--speculative-config.method": "ngram", "--speculative-config.num_speculative_tokens": "5"},
            ("--speculative-model", "--num_speculative_tokens"),
        ),
        (f"{SGLANG}unrecognized arguments: --cuda-graph-max-bs 16", {"--cuda-graph-max-bs-decode": "16"}, ("--cuda-graph-max-bs",)),
        (f"{SGLANG}--disable-fast-image-processor was removed in SGLang 1.0; use x", {"--image-processor-backend": "pil"}, ("--disable-fast-image-processor",)),
        ("vllm serve: error: ambiguous option: --device could match --device-ids, --device-memory-utilization", {}, ("--device",)),
        ("+ llama-server -m m.gguf -dio\nerror: invalid argument: -dio", {"--load-mode": "dio"}, ("-dio",)),
        ("+ llama-server -m m.gguf --no-mmap --mlock\nerror: invalid argument: --no-mmap", {"--load-mode": "mlock"}, ("--no-mmap", "--mlock")),
        ("+ llama-server -m m.gguf --mlock --mmap\nerror: invalid argument: --mlock", {"--load-mode": "mmap+mlock"}, ("--mlock", "--mmap")),
        ("+ llama-server -m m.gguf --mlock --load-mode mmap+mlock\nerror: invalid argument: --mlock", {}, ("--mlock",)),
    ],
)  # fmt: skip
def test_one_fix_replaces_all_that_were_refused(log, settings, unset):
    (fix,) = diagnose_text(log + "\n").cause.fixes
    assert (fix.set, fix.unset) == (settings, unset)


@pytest.mark.parametrize(
    ("log", "successor"),
    [
        (VLLM + '--rope-scaling {"rope_type": "yarn"}', "--hf-overrides"),
        (f"{VLLM}--guided-decoding-backend ]][[--trust-remote-code", "--structured-outputs-config.backend …"),
        (f"{SGLANG}ambiguous option: --cuda-graph-max-bs could match --cuda-graph-max-bs-decode, --x", "replaced this flag"),
        (f"{SGLANG}ambiguous option: --max=4 could match --max-loras-per-batch, --max-lora-rank", "--max in full"),
        (f"{SGLANG}--enable-dp-attention was removed in SGLang 1.0; use x", "--attn-dp-size …"),
    ],
)  # fmt: skip
def test_a_value_that_is_unknown_or_unfit_is_left_to_the_user(log, successor):
    cause = diagnose_text(log + "\n").cause
    assert successor in cause.advice[0] and cause.fixes == ()


@pytest.mark.parametrize(("build", "settings"), [(9222, {"--no-mmap": ""}), (10900, {"--load-mode": "none"})])
def test_advice_against_mapping_has_the_builds_own_flag(build, settings):
    log = llama(LOADING, "load_tensors:        ROCm0 model buffer size = 72110.40 MiB", build=build)
    stuck = next(one for one in diagnose_text(log).findings if one.rule == "stuck-mapping-weights")
    assert stuck.fixes[0].set == settings


@pytest.mark.parametrize("server", ["vllm", "sglang", "llama.cpp"])
def test_the_newest_release_has_each_successor_and_lacks_what_it_replaces(server):
    current, table = flags_of(server).current.split(), settings_of(server).successors
    changes = [parse_change(text) for texts in table.values() for text in texts]
    current += [f"{flag}.{key}" for flag, keys in flags_of(server).keys.items() for key in keys.split()]
    assert changes and all(change.name in current for change in changes if change.kind == "set")
    assert not {flag.partition(" ")[0] for flag in table} & set(current)


@pytest.mark.parametrize(
    ("known", "settings"), [(["--runner", "--convert"], {"--runner": "pooling", "--convert": "embed"}), ([], {})]
)
def test_check_gives_successors_that_the_installed_release_has(known, settings):
    (problem,) = unknown_flags(read_command(shlex.split("vllm serve m --task embed")), known, "vLLM", True)
    assert (problem.remedies[0].set, problem.remedies[0].unset) == (settings, ("--task",))


def test_check_moves_the_size_of_attention_groups():
    command = read_command(shlex.split("sglang serve --model-path m --dp 8 --enable-dp-attention"))
    hints = {"--enable-dp-attention": "use --attn-dp-size <N> instead"}
    (remedy,) = next(removed_flags(command, hints, ["--attn-dp-size"], "SGLang")).remedies
    assert (remedy.set, remedy.unset) == ({"--attn-dp-size": "8"}, ("--enable-dp-attention", "--dp-size"))


@pytest.mark.parametrize(
    ("refused", "changed"),
    [
        ("--tp 2", "--tensor-parallel-size 2"),
        ("--tp=1 --jinja", "--tensor-parallel-size 1"),
        ("--tp 2 --mem-fraction-static 0.8", "--tensor-parallel-size 2"),  # a share cannot act beside a size
        ("--mem-fraction-static 0.8", ""),
    ],
)
def test_no_refused_spelling_stays_in_the_corrected_command(refused, changed):
    launch = "vllm serve m --kv-cache-memory-bytes 4G"
    cause = live(f"{launch} {refused}", [f"vllm: error: unrecognized arguments: {refused}"])
    assert cause.fixes[0].command == tuple(f"{launch} {changed}".split())


@pytest.mark.parametrize(("known", "refused"), [(["--device-ids", "--device-memory-utilization"], True), (["--device", "--device-ids"], False)])  # fmt: skip
def test_check_knows_a_removed_flag_that_is_the_start_of_several(known, refused):
    problems = unknown_flags(read_command(["vllm", "serve", "m", "--device", "cuda"]), known, "vLLM", True)
    assert [problem.remedies[0].unset for problem in problems] == [("--device",)] * refused


def test_a_successor_that_this_release_lacks_costs_the_others_nothing():
    banner = "INFO 03-09 10:15:42 [api_server.py:1] vLLM API server version 0.13.0"
    log = f"{banner}\n{VLLM}--task embed --log-config-file log.json\n"
    assert diagnose_text(log).cause.fixes[0].set == {"--runner": "pooling", "--convert": "embed"}


@pytest.mark.parametrize(("release", "backend"), [("0.5.9", "triton_kernel"), ("1.0.1", "triton")])
def test_check_gives_no_successor_that_has_gone_in_its_turn(release, backend):
    command = read_command(["sglang", "serve", "--enable-triton-kernel-moe"])
    (problem,) = unknown_flags(command, ["--moe-runner-backend"], "SGLang", True, release)
    assert problem.remedies[0].set == {"--moe-runner-backend": backend}


@pytest.mark.parametrize(
    ("refused", "first"),
    [("--rope-scaling={}", {"--hf-overrides": "{}"}), ("--rope-theta 1", None), ("--task embed", {"--runner": "pooling", "--convert": "embed"})],
)  # fmt: skip
def test_a_cause_without_a_fix_takes_that_of_the_check_for_its_flag(refused, first):
    fix = Fix(say="Write this.", set={"--hf-overrides": "{}"}, unset=("--rope-scaling", "--task"))
    problem = Notice(rule="unknown-flag", title="No such flag", advice=(fix.say,), fixes=(fix,))
    cause = with_foreseen(diagnose_text(f"{VLLM}{refused}\n").cause, [problem], builtin_rules())
    assert next((one.set for one in cause.fixes), None) == first


@pytest.mark.parametrize(
    ("command", "refused", "settings"),
    [
        ("vllm serve m", "--ep-size 8", {"--enable-expert-parallel": ""}),
        ("vllm serve m", "--ep-size 1", {}),
        ("vllm serve m --max-num-batched-tokens 9000", "--chunked-prefill-size 2048", {}),
        (
            "sglang serve --model-path m",
            "--max-num-batched-tokens 9 --no-enable-chunked-prefill",
            {"--chunked-prefill-size": "-1"},
        ),
        ("vllm serve m", "--chunked_prefill_size 4096", {"--max-num-batched-tokens": "4096"}),
        ("vllm serve m", "--chunked-prefill-size -1 --enable-metrics", {"--no-enable-chunked-prefill": ""}),
        ("sglang serve --model-path m --tp 4", "--enable-expert-parallel", {"--ep-size": "4"}),
        ("sglang serve --model-path m", "--no-enable-prefix-caching", {"--disable-radix-cache": ""}),
    ],
)
def test_another_servers_flag_keeps_its_effect(command, refused, settings):
    cause = diagnose_text(
        f"$ {command} {refused}\n{command.split()[0]}: error: unrecognized arguments: {refused}\n"
    ).cause
    assert (cause.fixes[0].set, cause.fixes[0].unset[0]) == (settings, refused.split()[0])
    assert "earlier release" not in " ".join(cause.advice)


def test_no_fix_drops_the_address_at_which_nodes_meet():
    cause = diagnose_text(f"{VLLM}--dist-init-addr head:5000 --enable-metrics\n").cause
    command = read_command(shlex.split("vllm serve m --dist-init-addr head:5000"))
    (remedy,) = next(unknown_flags(command, ["--master-addr", "--master-port"], "vLLM", True)).remedies
    assert "--master-addr" in cause.advice[0] and cause.fixes == ()
    assert "--master-addr" in remedy.say and not remedy.unset


@pytest.mark.parametrize("server", ["vllm", "sglang"])
def test_the_newest_release_has_each_translation_and_lacks_what_it_translates(server):
    current, table = flags_of(server).current.split(), settings_of(server).translations
    current += [
        f"--no-{flag[2:]}" for flag in current if DIALECTS[server].is_negatable(flag_name(flag, DIALECTS[server]))
    ]
    changes = [parse_change(text) for texts in table.values() for text in texts]
    assert changes and all(change.name in current for change in changes)
    assert not {flag.partition(" ")[0] for flag in table} & set(current)
