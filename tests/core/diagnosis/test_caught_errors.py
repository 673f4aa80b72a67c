"""An import that failed with only a warning is the cause of the failure that it leads to, and of no other."""

import pytest

from inferwatch.api import diagnose_text
from tests.support.cures import first_advice, without_log
from tests.support.server_logs import NOT_FOUND, STAMP, sglang
from tests.support.vllm_logs import OUT_OF_MEMORY, fails, said, starting, text_of, worker

NO_OPERATOR = "AttributeError: '_OpNamespace' '_C' object has no attribute 'rms_norm'"
TRITON = "Failed to import Triton kernels. Please make sure your triton version is compatible."


def vllm_after(warning, error=NO_OPERATOR):
    return text_of(starting(1), said(worker(0), warning, level="WARNING"), fails(0, error))


def kernels(reason, module="_C"):
    return f"Failed to import from vllm.{module} with ImportError({reason!r})"


def sglang_after(skipped, architecture):
    error = f"ValueError: Model architectures ['{architecture}'] are not supported for now."
    warnings = f"\n{STAMP}".join(f"Ignore import error when loading sglang.srt.models.{one}" for one in skipped)
    return sglang(error, "sglang/srt/models/registry.py in _raise_for_unsupported", after=warnings)


@pytest.mark.parametrize(
    ("log", "rule", "cure"),
    [
        (vllm_after(kernels("/venv/vllm/_C.abi3.so: file too short")), "library-damaged", "Install its package again"),
        (vllm_after(kernels(f"libcudart.so.13: {NOT_FOUND}", "_C_stable_libtorch")), "library-missing", "for CUDA 13"),
        (vllm_after(kernels("something new")), "kernels-not-imported", "Reinstall vLLM"),
        (vllm_after(TRITON, "NameError: name 'routing' is not defined"), "triton-kernels-not-imported", "triton_kernels"),
        (vllm_after("Failed to import from amdsmi with KeyError('libamd_smi.so')", "NameError: name 'amdsmi_init' is not defined"), "amdsmi-not-imported", "amd_smi"),
        (sglang_after(["glm_ocr: No module named 'a'", "qwen3_moe: cannot import name 'x' from 'sgl_kernel'"], "Qwen3MoeForCausalLM"), "package-mismatch", "sgl-kernel"),
        (sglang_after(["deepseek_v2. something new"], "DeepseekV3ForCausalLM"), "sglang-model-not-imported", "Reinstall"),
    ],
    ids=without_log,
)  # fmt: skip
def test_the_failed_import_gives_the_line_and_the_advice(log, rule, cure):
    cause = diagnose_text(log).cause
    assert (cause.rule, cause.category) == (rule, "dependency")
    assert "import" in log.splitlines()[cause.line - 1] and cause.evidence[-1].number > cause.line
    assert cure in first_advice(log)


@pytest.mark.parametrize(
    "log",
    [
        vllm_after(kernels("file too short"), OUT_OF_MEMORY),
        vllm_after(kernels("file too short", "_rocm_C")),
        sglang_after(["qwen3: No module named 'a'"], "Qwen3NextForCausalLM"),
        sglang_after(["deepseek_v2: No module named 'a'"], "DeepseekV4ForCausalLM"),
    ],
    ids=["another error", "other kernels", "a longer name", "a later version"],
)
def test_it_does_not_explain_another_failure(log):
    assert "to import" not in (text := diagnose_text(log).cause.text) and "import error" not in text


def test_alone_it_is_no_failure():
    verdict = diagnose_text(text_of(starting(1), said(worker(0), kernels("file too short"), level="WARNING")))
    assert (verdict.state, verdict.warnings) == ("starting", ())


def test_the_rank_shows_it_too():
    verdict = diagnose_text(vllm_after(kernels("/venv/vllm/_C.abi3.so: file too short")))
    assert verdict.cause.rank == 0 and "file too short" in verdict.ranks[0].error.text
