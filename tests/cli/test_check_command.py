import json
import os
import shutil
import socket
import subprocess
import sys

import pytest

from tests.doubles import gguf_files
from tests.doubles.checkpoints import (
    LLAMA_8B,
    SMOLLM2,
    checkpoint_files,
)
from tests.doubles.installation import cuda_library, library
from tests.doubles.model_hub import ModelHub
from tests.doubles.nvml import GIB, Card
from tests.support.launch_site import whole_checkpoint
from tests.support.programs import free_port


def test_a_launch_that_would_work(site):
    site.venv.build_torch("13.0", "sm_80 sm_90")
    flags = [
        "--tensor_parallel_size=2",
        "--max-model",
        "8K",
        "--no-enforce-eager",
        "-O3",
        "--api-key",
        "a b",
        "-tp",
        "2",
    ]
    answer = site.check(*flags)
    assert (answer["problems"], answer["unchecked"]) == ([], [])
    assert site.run(*site.command()).stdout == "No problem found.\n"


def test_a_mistyped_flag_is_respelled_where_it_stands(site):
    problem = site.only("unknown-flag", True, "--max-modle-len", "4096", "--enforce-eager")
    assert problem["fixes"][0]["command"] == site.command("--max-model-len", "4096", "--enforce-eager")
    assert (problem["fixes"][0]["set"], problem["fixes"][0]["unset"]) == (
        {"--max-model-len": "4096"},
        ["--max-modle-len"],
    )


def test_a_flag_is_never_respelled_as_its_opposite_or_its_neighbour(site):
    assert site.only("unknown-flag", True, "--disable-log-requests")["fixes"][0]["command"] == site.command()


def test_one_command_has_the_fix_of_each_failure_and_no_secret(site):
    flags = ("--api-key", "sk-very-secret", "--enforce-eagre", "-tp", "3", "--kv-cache-dtype", "fp8_e4m4")
    mended = site.check(*flags)["fix"]["command"]
    assert mended[6:] == ["<removed>", "--enforce-eager", "-tp", "1", "--kv-cache-dtype", "fp8_e4m3"]
    text = site.run(*site.command(*flags)).stdout
    assert text.startswith("This launch will fail.\n") and "sk-very-secret" not in text


def test_words_that_belong_to_no_flag(site):
    assert "is a switch" in site.only("bad-value", True, "--enforce-eager", "True")["title"]
    pasted = site.only("unknown-flag", False, "\u2013max-model-len=4096")
    assert pasted["fixes"][0]["command"] == site.command("--max-model-len", "4096")
    assert "backslash" in site.only("unknown-flag", False, " --enforce-eager")["advice"][0]


def test_a_file_of_flags_is_checked_too(site):
    (file := site.folder / "launch.yaml").write_text("\ufeffmax-modle-len: 4096\r\nunknown-and-off: false\r\n")
    assert site.only("unknown-flag", True, "--config", file)["advice"] == ["Write max-model-len there."]


def test_a_plugin_may_bring_flags_and_models(site):
    site.venv.write("vllm_npu-1.dist-info/entry_points.txt", "[vllm.platform_plugins]\nnpu = npu:register")
    site.only("unknown-flag", False, "--npu-graphs")


def test_a_parser_that_cannot_be_read_refuses_nothing(site):
    site.venv.write("vllm/entrypoints/openai/cli_args.py", "")
    answer = site.check("--anything")
    assert answer["problems"] == [] and answer["unchecked"][0].startswith("the flags: ")


@pytest.mark.parametrize(
    ("damage", "rule"),
    [
        (lambda file: os.truncate(file, file.stat().st_size - 1), "weights-truncated"),
        (lambda file: file.write_bytes(checkpoint_files(LLAMA_8B)[file.name]), "weights-truncated"),
        (lambda file: file.write_text("version https://git-lfs.github.com/spec/v1\n"), "weights-pointer"),
        (lambda file: file.with_name("tokenizer.json").write_text("version https://git-lfs"), "weights-pointer"),
        (lambda file: file.unlink(), "model-missing"),
        (lambda file: shutil.rmtree(file.parent), "model-missing"),
    ],
    ids=["last byte", "only a header", "pointer", "tokenizer", "no weights", "no folder"],
)
def test_broken_files(site, damage, rule):
    damage(site.model / "model.safetensors")
    assert str(site.model) in site.only(rule, True)["title"]


def test_a_launch_that_loads_no_weights_needs_none(site):
    (site.model / "model.safetensors").unlink()
    assert site.passes("--load-format", "dummy")


def test_the_fix_of_a_launch_that_does_not_fit_passes(site):
    problem = site.only("may-not-fit", True, own=("--gpu-memory", "24GiB"))
    assert site.passes(words=problem["fixes"][0]["command"], own=("--gpu-memory", "24GiB"))


@pytest.mark.parametrize(
    ("config", "rule", "advice"),
    [
        ({"architectures": ["NovelForCausalLM"]}, "unknown-architecture", "install -U vllm"),
        ({"architectures": ["MptForCausalLM"]}, "unknown-architecture", "install vllm==0.28.0"),
        ({"model_type": "novel"}, "unknown-architecture", "install -U vllm transformers"),
        ({"model_type": "novel", "auto_map": {"AutoConfig": "own.Config"}}, "remote-code", "--trust-remote-code"),
    ],
)
def test_an_architecture_that_the_server_lacks(site, config, rule, advice):
    whole_checkpoint(site.model, LLAMA_8B, **config)
    assert advice in site.only(rule, True)["advice"][0]


@pytest.mark.parametrize(
    "config",
    [
        {"architectures": ["LlamaForSequenceClassification"]},
        {"architectures": ["HeliumForCausalLM"], "model_type": "helium"},
        {"architectures": ["NovelModel"], "model_type": "novel", "auto_map": {"AutoConfig": "a.B", "AutoModel": "a.C"}},
    ],
    ids=["converted", "through Transformers", "its own code"],
)
def test_an_architecture_that_the_server_may_load(site, config):
    whole_checkpoint(site.model, LLAMA_8B, **config)
    assert site.passes("--trust-remote-code")


def test_a_package_fails_for_certain_only_where_its_version_is_enforced(site):
    site.venv.install("transformers", "4.57.0")
    assert site.only("package-version", False)["advice"] == [
        f"Install it: {site.venv.python} -m pip install 'transformers>=5.16'"
    ]
    site.venv.install("transformers", "5.19.0")
    site.venv.install("tokenizers", "0.24.1")
    assert "0.24.1 is installed" in site.only("package-version", True)["title"]


@pytest.mark.parametrize(
    ("library", "requirement", "packages"),
    [
        ("torchvision", "torch==2.9.1", "torchvision torch==2.13.0+cu130"),
        ("transformers", "torch<2.13", "'transformers>=5.16' torch==2.13.0+cu130"),
        ("transformers", "six>=2,<3", "'six<3,>=2'"),
    ],
)
def test_where_a_library_and_the_server_disagree_the_library_changes(site, library, requirement, packages):
    site.venv.install(library, "5.19.0", requirement)
    assert site.only("package-version", False)["advice"][0].endswith(f"pip install {packages}")


def test_a_missing_package_that_every_start_imports(site):
    for folder in site.venv.site.glob("transformers*"):
        shutil.rmtree(folder)
    assert "transformers" in site.only("package-missing", True)["title"]


def test_the_driver_must_have_the_wheels_major_version_of_cuda(site):
    site.venv.build_torch("13.2")
    assert site.passes()
    site.venv.build_torch("14.0")
    assert "CUDA 14.0, and the driver runs up to CUDA 13.0" in site.check()["problems"][0]["title"]
    site.only("driver-too-old", False, VLLM_ENABLE_CUDA_COMPATIBILITY="1")


@pytest.mark.parametrize(
    ("targets", "runs"), [("sm_80 sm_86", False), ("sm_100 compute_100", False), ("sm_80 compute_80", True)]
)
def test_the_card_against_the_wheels_architectures(site, targets, runs):
    site.venv.build_torch("13.0", targets)
    assert site.passes() if runs else targets.split()[0] in site.only("no-kernels-for-card", True)["title"]


def test_the_servers_own_kernels_without_the_stub_that_nvcc_adds(site):
    cuda_library(site.venv.site / "vllm/_C.abi3.so", (2, 80, 16000), (1, 52, 8), (2, 100, 8000))
    assert site.only("no-kernels-for-card", False)["title"].endswith("(9.0), only for sm_80 sm_100")


@pytest.mark.parametrize("has_model", [True, False])
def test_too_few_cards(site, has_model):
    problem = site.only("too-few-cards", True, "-tp", "4", *([] if has_model else ["--load-format", "dummy"]))
    assert problem["fixes"][0]["set"] == {"--tensor-parallel-size": "2"}


def test_cards_that_a_variable_hides_and_cards_of_other_nodes(site):
    site.only("no-card", True, CUDA_VISIBLE_DEVICES="5")
    assert site.passes("-tp", "4", "--nnodes", "2")
    site.only("too-few-cards", False, "-tp", "4", RAY_ADDRESS="auto")


def test_a_context_that_the_config_or_an_older_flag_allows(site):
    longer = ("-tp", "2", "--max-model-len", "200000")
    site.only("context-refused", True, *longer)
    site.venv.write("vllm/entrypoints/cli/serve.py", '"--rope-scaling"')
    assert site.passes(*longer, "--rope-scaling", '{"rope_type": "yarn", "factor": 4}')
    whole_checkpoint(site.model, LLAMA_8B, model_max_length=262144)
    assert site.passes(*longer)


def test_sglang_has_its_own_flags_and_says_what_replaced_one(site):
    site.venv.install("sglang", "1.0.1")
    removed = 'REMOVED_FLAGS = {\n    "--no-graph": "use --no-decode-graph "\n    "--backend pil",\n}'
    site.venv.write(
        "sglang/srt/server_args.py", f"class A:\n    port: int\n    tp_size: int\n    model_path: str\n{removed}"
    )
    site.venv.write("sglang/srt/models/llama.py", "class LlamaForCausalLM(nn.Module): ...")
    launch = [
        str(word)
        for word in (site.venv.python, "-m", "sglang.launch_server", "--model", site.model, "--port", site.port)
    ]
    assert site.passes(words=[*launch, "--tp", "2"])
    mended = site.check(words=[*launch, "--tp_size", "2", "--no-graph"])["fix"]["command"]
    assert mended == [*launch, "--tp-size", "2", "--no-decode-graph", "--backend", "pil"]


def llama_program(site, *words):
    """A llama-server in which these words stand, and those that any has."""
    listed = json.dumps(["--port", "--ctx-size", "-m", "gptneox", "llama", *words])[1:-1]
    return library(site.folder / "llama.cpp/bin/llama-server", f"const char *words[] = {{{listed}}};")


def test_llama_servers_flags_and_architectures_are_read_from_its_program(site):
    server = llama_program(site, "--fit")
    launch = [str(server), "-m", str(site.folder / "m.gguf"), "--port", str(site.port)]
    gguf_files.write_gguf(site.folder / "m.gguf", gguf_files.llama(2, 300))
    assert site.passes(words=[*launch, "--ctx_size", "512", "-fit", "off"])
    assert site.only("unknown-flag", True, words=[*launch, "--ctx-size=512"])["fixes"][0]["command"][-2:] == [
        "--ctx-size",
        "512",
    ]
    gguf_files.write_gguf(site.folder / "m.gguf", gguf_files.mamba())
    assert "mamba" in site.only("unknown-architecture", True, words=launch)["title"]


def test_a_card_that_someone_holds(site):
    site.nvml.set(Card(used=70 * GIB, processes={4100: 69 * GIB}), Card())
    problem = site.only("card-held", True)
    assert "pid 4100 holds 69.0 GiB" in problem["advice"][-1]
    assert problem["fixes"][0]["environment"] == {"CUDA_VISIBLE_DEVICES": "1"}
    assert site.passes(CUDA_VISIBLE_DEVICES="1") and site.passes("--device-ids", "1")


def test_from_0_34_on_vllm_needs_only_what_its_model_takes_of_a_card(site):
    site.nvml.set(Card(used=20 * GIB, processes={4100: 19 * GIB}))
    site.only("card-held", True)
    site.venv.install("vllm", "0.34.0", "torch==2.13.0")
    assert site.passes() and site.passes("--gpu-memory-utilization", "0.9")
    assert "card-held" in [one["rule"] for one in site.check("--kv-cache-memory-bytes", "20G")["problems"]]
    site.nvml.set(Card(used=70 * GIB, processes={4100: 69 * GIB}))
    site.only("card-held", True)


def test_a_held_card_is_no_certain_failure_for_a_release_that_is_not_known(site):
    site.nvml.set(Card(used=20 * GIB, processes={4100: 19 * GIB}))
    site.venv.install("vllm", "0.1.dev9", "torch==2.13.0")
    site.only("card-held", False)


def test_cards_without_peer_access(site):
    site.nvml.set(Card(peer_status=1), Card(peer_status=1))
    assert site.passes()
    assert site.passes("-tp", "2", **site.only("no-peer-access", False, "-tp", "2")["fixes"][0]["environment"])


@pytest.mark.parametrize(("mode", "init", "seconds"), [("ok", "hang", "1"), ("hang", "ok", "20")])
def test_a_driver_that_hangs_leaves_the_cards_unchecked(site, mode, init, seconds):
    site.nvml.set(Card(mode=mode), init=init)
    answer = site.check("--bogus", own=("--timeout", seconds))
    assert [problem["rule"] for problem in answer["problems"]] == ["unknown-flag"]
    assert any(line.startswith("the cards: ") for line in answer["unchecked"])


def test_a_port_that_is_taken(site):
    with socket.create_server(("127.0.0.1", site.port)):
        problem = site.only("port-in-use", True)
        assert f"pid {os.getpid()} " in problem["title"]
        assert site.passes(words=problem["fixes"][0]["command"])
        assert site.passes("--host", "127.0.0.2") and site.passes("--uds", site.folder / "socket")
    with socket.create_server(("127.0.0.1", site.port), reuse_port=True):
        site.only("port-in-use", False)


def test_limits_of_the_cgroup(site):
    site.write("proc/self/cgroup", "0::/pod/server\n")
    site.write("sys/fs/cgroup/pod/server/memory.current", "0")
    for limit, certain in ((GIB // 2, True), (3 * GIB, False)):
        site.write("sys/fs/cgroup/pod/memory.max", str(limit))
        site.write("sys/fs/cgroup/pod/memory.current", "0")
        assert "cgroup" in site.only("host-ram", certain)["advice"][-1]
    site.write("sys/fs/cgroup/pod/memory.max", "max")
    site.write("sys/fs/cgroup/pod/cpu.max", "50000 100000")
    assert "0.5 cores" in site.only("too-few-cores", False)["title"]


def test_a_proxy_that_would_catch_localhost(site):
    proxy = {"http_proxy": f"http://user:hunter2@127.0.0.1:{free_port()}"}
    problem = site.only("proxy-catches-localhost", False, no_proxy=".corp", **proxy)
    assert problem["fixes"][0]["environment"]["no_proxy"] == ".corp,localhost,127.0.0.1"
    assert "hunter2" not in str(problem) and site.passes(**proxy, **problem["fixes"][0]["environment"])


def test_disk_for_the_download(site):
    site.model, petabyte = "org/name", {"model.embed_tokens.weight": ("BF16", (1 << 25, 1 << 24))}
    with ModelHub(checkpoint_files(SMOLLM2, petabyte)) as hub:
        problems = site.check(HF_ENDPOINT=hub.url, HF_HUB_OFFLINE="0")["problems"]
    assert [str(site.folder / "hf") in one["title"] for one in problems if one["rule"] == "disk-too-small"] == [True]


def test_a_hub_that_cannot_be_reached_is_no_failure(site):
    site.model = "org/name"
    answer = site.check(HF_ENDPOINT=f"http://127.0.0.1:{free_port()}", HF_HUB_OFFLINE="0")
    assert answer["problems"] == [] and any(line.startswith("the fit: ") for line in answer["unchecked"])


@pytest.mark.parametrize(
    "words",
    ["docker run vllm/vllm-openai /models/m", "ssh other vllm serve /models/m -tp 8", "./start.sh", "ollama serve"],
)
def test_what_runs_elsewhere_or_out_of_sight_is_unchecked(site, words):
    done = site.run(*words.split())
    assert (done.returncode, done.stdout.partition("\n\nNot checked: ")[0]) == (0, "Nothing could be checked.")


def test_wrappers_that_change_only_the_scheduling_hide_nothing(site):
    site.only("unknown-flag", True, words=["env", "A=1", "taskset", "-c", "0-3", "nohup", *site.command("--bogus")])


def test_no_command_is_wrong_usage(site):
    done = site.run()
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_names_stay_text(site):
    site.model = site.folder / "\x1b[2Jm"
    assert "\x1b" not in site.run(*site.command("--bogus", "\x1b]0;title\x07")).stdout


def test_beside_a_launch_its_own_memory_and_port_are_no_problem_and_the_hub_is_not_asked(site):
    script = """
import json, os, subprocess, sys, time
from inferwatch.collectors.preflight.beside import problems_beside
listen = f"import socket, sys; held = socket.create_server(('127.0.0.1', {sys.argv[1]})); print(flush=True); sys.stdin.read()"
launched, child = time.time(), subprocess.Popen([sys.executable, "-c", listen], stdin=-1, stdout=-1)
child.stdout.readline()
print(json.dumps([[one.rule for one in problems_beside(words, os.environ, launched)] for words in json.loads(sys.argv[2])]))
"""
    site.nvml.set(Card(used=70 * GIB, processes={(1 << 22) + 1: 69 * GIB}))
    site.model = whole_checkpoint(site.folder / "small", SMOLLM2)
    launches = [
        site.command(),
        site.command("--bogus"),
        [str(site.venv.vllm), "serve", "org/name", "--uds", "s"],
        ["sleep"],
    ]
    with ModelHub(checkpoint_files(LLAMA_8B)) as hub:
        environment = {**os.environ, **site.nvml.env, "HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0"}
        printed = subprocess.check_output(
            [sys.executable, "-c", script, str(site.port), json.dumps(launches)], env=environment
        )
    assert (json.loads(printed), hub.requests) == ([[], ["unknown-flag"], [], []], [])


def test_an_export_is_not_taken_for_half_a_download(site):
    (site.model / "onnx").mkdir()
    (site.model / "model.safetensors").rename(site.model / "onnx" / "model.onnx")
    assert "only in ONNX's format" in site.only("weights-exported", True)["title"]


@pytest.mark.parametrize("length", [256, 1 << 14])
def test_sentence_transformers_sets_the_context_whatever_the_config_says(site, length):
    (site.model / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": length}))
    problem = site.only("context-refused", True, "--max-model-len", str(length + 1))
    assert problem["fixes"][0]["set"] == {"--max-model-len": str(length)}
    assert site.passes("--max-model-len", str(length))


@pytest.fixture
def llama_launch(site):
    server = llama_program(site, "--cache-type-k", "q8_0", "f16", "bf16", "q4_0", "iq4_nl")
    gguf_files.write_gguf(site.folder / "m.gguf", gguf_files.llama(2, 300))
    return [str(server), "--port", str(site.port), "-m", str(site.folder / "m.gguf")]


def test_a_checkpoint_for_llama_server_is_to_be_converted_and_not_deleted(site, llama_launch):
    problem = site.only("model-corrupt", True, words=[*llama_launch[:-1], str(site.model / "model.safetensors")])
    assert problem["advice"][0].startswith("Convert it")


def test_an_adapter_is_no_model(site, llama_launch):
    values, tensors = gguf_files.llama(2, 300)
    gguf_files.write_gguf(site.folder / "m.gguf", ({**values, "general.type": "adapter"}, tensors))
    assert "--lora" in site.only("weights-of-adapter", True, words=llama_launch)["advice"][0]


def test_a_bad_value_from_a_variable_is_mended_in_that_variable(site, llama_launch):
    (fix, *_) = site.only("bad-value", False, words=llama_launch, LLAMA_ARG_CTX_SIZE="32k")["fixes"]
    assert (fix["set"], fix["environment"]) == ({}, {"LLAMA_ARG_CTX_SIZE": "32768"})
    (fix,) = site.only("bad-value", True, words=llama_launch, LLAMA_ARG_CACHE_TYPE_K="q8")["fixes"]
    assert fix["environment"] == {"LLAMA_ARG_CACHE_TYPE_K": "q8_0"}
    problem = site.only("bad-value", True, words=llama_launch, LLAMA_ARG_CTX_SIZE="auto")
    assert (problem["title"].split()[0], problem["fixes"][0]["unset"]) == ("LLAMA_ARG_CTX_SIZE", ["LLAMA_ARG_CTX_SIZE"])
