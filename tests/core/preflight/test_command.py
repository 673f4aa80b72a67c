import shlex

import pytest

from inferwatch.core.errors import InputError
from inferwatch.core.preflight.fit.command import read_command
from tests.doubles.checkpoints import options_of


@pytest.mark.parametrize(
    ("line", "direct"),
    [
        ("vllm serve m", True),
        ("/opt/venv/bin/vllm serve --model m", True),
        ("python3 -u -m vllm.entrypoints.openai.api_server --model=m", True),
        ("env A=/b uv run vllm serve m", True),
        ("docker run -v a:b --rm image vllm serve m", False),
        ("docker run --name vllm-openai --gpus all vllm/vllm-openai:v0.14.1 --model m", False),
        ("podman run docker.io/vllm/vllm-openai m", False),
        ("'vllm serve m'", True),
    ],
)
def test_ways_to_launch(line, direct):
    command = read_command(shlex.split(line))
    assert (command.flags, command.direct) == ({"model": "m"}, direct)


@pytest.mark.parametrize(
    ("written", "length"),
    [("32k", 32000), ("32K", 32768), ("25.6k", 25600), ("1M", 1 << 20), ("auto", "auto"), ("-1", "auto")],
)
def test_context_lengths(written, length):
    assert options_of(f"--max-model-len {written}").max_model_len == length


@pytest.mark.parametrize("flags", ["-tp 4", "-tp=4", "--tensor_parallel_size 4", "--tensor-parallel 4", "-tp 2 -tp 4"])
def test_spellings(flags):
    assert options_of(flags).tensor_parallel_size == 4


@pytest.mark.parametrize(
    "flags",
    [
        "--tensor-parallel-size 0",
        "--tensor-parallel-size",
        "--max-model-len 1.5K",
        "--gpu-memory-utilization 90",
        "--gpu-memory-utilization nan",
        "--dtype int4",
        "--speculative-config {",
    ],
)
def test_a_wrong_value_names_its_flag(flags):
    flag, _, value = flags.partition(" ")
    with pytest.raises(InputError, match=f"^{flag} {'should be' if value else 'has no value'}"):
        options_of(flags)


@pytest.mark.parametrize("line", ["-tp 2 m", "-tp=2 m", "m -tp 2 --served-model-name a b"])
def test_the_model_may_follow_flags(line):
    flags = read_command(["vllm", "serve", *line.split()]).flags
    assert (flags["model"], flags["tensor_parallel_size"]) == ("m", "2")


def test_fits_own_option_after_the_launch_is_sent_to_its_place():
    with pytest.raises(InputError, match="goes before the launch"):
        options_of("--gpu-memory 24GiB")


def test_a_dotted_flag_of_any_depth_is_read():
    assert options_of(f"--compilation-config{'.a' * 5000} 1 -tp 2").workers == 2


@pytest.mark.parametrize("switch", ["--trust-remote-code", "--enforce-eager", "--no-enable-prefix-caching"])
def test_the_model_may_follow_a_flag_that_takes_no_value(switch):
    flags = read_command(["vllm", "serve", switch, "m", "-tp", "2"]).flags
    assert (flags["model"], flags[switch[2:].replace("-", "_")]) == ("m", "True")
