from tests.sources.__main__ import main
from tests.sources.checkout import Checkout
from tests.sources.findings import metrics_missing, patterns_missing, settings_missing
from tests.sources.flag_lists import releases_with

ARGUMENTS = """
class Exec:
    disable_cuda_graph: A[bool, Arg(no_cli=True)] = False
    tp_size: A[int, Arg(aliases=["--tensor-parallel-size"])] = 1
REMOVED = {"--gone": "use another"}
parser.add_argument("--config")
logger.info("The server is fired up "
            "and ready to roll!")
Gauge(name="sglang:num_running_reqs")
"""


def release(tmp_path, number, text=ARGUMENTS):
    (tmp_path / number / "srt").mkdir(parents=True)
    (tmp_path / number / "srt/server_args.py").write_text(text)
    return Checkout("sglang", number, [tmp_path / number])


def test_only_flags_that_the_command_line_takes_count(tmp_path):
    assert release(tmp_path, "1.0").flags == {"--tp-size", "--tensor-parallel-size", "--config"}


def test_a_flag_that_llama_server_keeps_only_to_refuse_it_does_not_count(tmp_path):
    (tmp_path / "common").mkdir()
    (tmp_path / "common/arg.cpp").write_text(
        '{"--old", "--older"}, "N",\n  "the argument has been removed. use --new",\n{"-n", "--new"}, "N",\n  "a count"'
    )
    assert Checkout("llama.cpp", "", [tmp_path]).flags == {"--new"}


def test_a_release_may_lack_a_setting_only_outside_its_range(tmp_path):
    old = release(tmp_path, "0.5", 'p.add_argument("--disable-cuda-graph"); p.add_argument("--tp-size")')
    found = list(settings_missing([old, release(tmp_path, "0.9"), release(tmp_path, "1.0")]))
    assert [line for line in found if " --disable-cuda-graph" in line or "--tp-size" in line] == [
        "sglang 0.9: --disable-cuda-graph is advised, and this release lacks it"
    ]


def test_a_range_is_written_from_the_releases_that_have_the_name(tmp_path):
    texts = {"0.1": "OLD, ALL", "0.2": "OLD, NEW, ALL", "0.3": "ALL", "0.4": "NEW, ALL"}
    checkouts = [release(tmp_path, number, text) for number, text in texts.items()]
    (tmp_path / "0.4/srt/environ.py").write_text("OLD = EnvBool(False)")
    assert [releases_with(name, checkouts) for name in ("OLD", "NEW", "ALL", "NONE")] == ["<0.3", ">=0.2,!=0.3", "", ""]


def test_metrics_and_messages_are_looked_for(tmp_path):
    checkouts = [release(tmp_path, "1.0")]
    missing = "\n".join([*metrics_missing(checkouts), *patterns_missing(checkouts)])
    assert "num_queue_reqs" in missing and "num_running_reqs" not in missing
    assert "Load weight begin" in missing and "prints ready " not in missing


def test_a_disagreement_fails_the_command(tmp_path, capsys):
    release(tmp_path, "1.0")
    assert main([f"sglang@1.0={tmp_path / '1.0'}"]) == 1
    assert "vllm: not checked" in capsys.readouterr().out
