"""Which package, setting or known issue the advice points at; and what it says when there is none."""

import pytest

from tests.support.vllm_logs import (
    OUT_OF_MEMORY,
    RUNNER,
    fails,
    gave_up,
    raw,
    ready,
    served,
    starting,
    traceback,
    verdict,
)


def advice(error, *frames, serving=False, **flags):
    start = starting(1, **flags)
    return verdict(start, ready() + served() if serving else [], fails(0, error, *frames), gave_up()).cause.advice


@pytest.mark.parametrize(
    ("error", "frames", "package"),
    [
        ("ImportError: cannot import name 'x' from 'triton.runtime.cache'", [], "triton"),
        ("AttributeError: module 'cutlass.cute' has no attribute 'x'", [], "nvidia-cutlass-dsl"),
        ("ValueError: no words that tell", ["transformers/a.py in <module>", "accelerate/b.py in <module>"], "accelerate"),
        ("TypeError: plan() got an unexpected keyword argument 'x'", ["vllm/utils/flashinfer.py in call"], "flashinfer-python"),
        ("KeyError: 'x'", ["../../../../opt/src/transformers/tokenization_utils.py in load"], "transformers"),
        ("ImportError: /v/site-packages/xformers/_C.so: undefined symbol: _ZN3c10", [], "xformers"),
    ],
)  # fmt: skip
def test_the_package_is_taken_from_the_traceback(error, frames, package):
    assert f" {package}" in f" {advice(error, *frames)[0]}"


@pytest.mark.parametrize(("version", "is_affected"), [("0.12.0", False), ("0.14.1rc1.dev3", True), ("0.15.0", False)])
def test_a_known_issue_holds_for_its_versions_and_gives_its_address(version, is_affected):
    first = advice(OUT_OF_MEMORY, RUNNER + "load_model", version=version, quantization="fp8")[0]
    assert first.endswith("See https://github.com/vllm-project/vllm/issues/31273") == is_affected


def test_a_kernel_library_that_can_be_switched_off_is_the_first_suspect():
    assert "VLLM_USE_DEEP_GEMM=0" in advice("RuntimeError: boom", "vllm/utils/deep_gemm.py in gemm", serving=True)[0]


def test_an_optional_part_is_a_suspect_only_if_the_user_chose_it():
    frames = (RUNNER + "execute_model", "vllm/lora/utils.py in convert")
    assert "without --enable-lora" in advice("IndexError: 3", *frames, serving=True, enable_lora=True)[0]
    assert "lora" not in " ".join(advice("IndexError: 3", *frames, serving=True))


def test_an_unknown_failure_says_so_with_the_words_to_search_for():
    said = advice("RuntimeError: widget 0x7f3a under /tmp/a/b is upside down", serving=True)
    assert said[0].startswith("This is not a failure that we know.")
    assert '"RuntimeError: widget" "under" "is upside down"' in said[0]


def test_a_native_librarys_last_words_are_quoted():
    cause = verdict(starting(1), ["libwidget: the pool is upside down", "Aborted (core dumped)"]).cause
    assert "the pool is upside down" in cause.text and "the pool is upside down" in " ".join(cause.advice)


def test_rays_remote_frames_say_where_it_was_raised():
    here = traceback(
        "ray.exceptions.RayTaskError(KeyError): ray::task() (pid=2, ip=192.0.2.4)", "ray/worker.py in get_objects"
    )
    there = traceback("KeyError: 3", "vllm/outputs.py in score")[1:]
    said = " ".join(verdict(starting(1), raw("", [*here, *there]), gave_up()).cause.advice)
    assert "score (outputs.py)" in said and "get_objects" not in said
