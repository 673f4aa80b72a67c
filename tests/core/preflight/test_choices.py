"""The values of a flag, read from source that is written as vLLM's and SGLang's is."""

import pytest

from inferwatch.core.preflight.choices import DeclaredChoices
from inferwatch.core.preflight.declarations import Declarations
from inferwatch.core.rules.meant_values import meant_value

DECLARATIONS = """
class Arguments:
    runner: RunnerOption = Config.runner
    cache: (
        CacheType | None
    ) = None
    mode: Mode | str = "auto"
    table: "dict[str, int] | None" = None
    weights: A[str, Arg(help="", choices=FORMATS)] = "auto"
    order: A[Optional[Literal["a", "b"]], "help"] = None
    elastic: A[Literal[None, "a"], Arg(action=NoneChoice)] = None
    loop: Loop = 1
    twice: Twice = "a"
    free: Literal["a"] = "a"

group.add_argument("--runner", **kwargs["runner"])
group.add_argument("--free", type=str)
group.add_argument("--block-size", "-b", type=int, choices=[8, 16])
group.add_argument("--level", choices=get_args(Mode))
group.add_argument("--parser", type=renamed, choices=["a"])
group.add_argument("--computed", choices=[one.name for one in Kinds])
"""
DEFINITIONS = """
RunnerType = Literal["generate", "pooling"]
RunnerOption = Literal["auto", RunnerType]
CacheType = Literal[
    "auto",  # a comment
    "fp8",
]
Mode = Literal["fast", "slow"]
BUILT_IN: tuple[str, ...] = ("auto", "pt")
FORMATS = [*list(BUILT_IN), "gguf"]
Loop = Loop
Twice = Literal["a"]
Twice = Literal["b"]
"""


@pytest.mark.parametrize(
    ("flag", "values"),
    [
        ("runner", "auto generate pooling"),
        ("cache", "auto fp8"),
        ("weights", "auto pt gguf"),
        ("order", "a b"),
        ("block_size", "8 16"),
        ("level", "fast slow"),
        *((flag, "") for flag in ("mode", "table", "elastic", "loop", "twice", "free", "parser", "computed", "absent")),
    ],
)
def test_only_a_plain_list_limits_a_flag(flag, values):
    assert DeclaredChoices(Declarations(DECLARATIONS, lambda: DEFINITIONS)).of(flag) == values.split()


def test_source_that_this_python_cannot_parse_limits_nothing():
    assert DeclaredChoices(Declarations(DECLARATIONS + "new syntax", lambda: DEFINITIONS)).of("block_size") == []


@pytest.mark.parametrize(
    ("value", "choices", "meant"),
    [
        ("bf16", "auto float16 bfloat16", "bfloat16"),
        ("FP16", "auto bfloat16 float16", "float16"),
        ("torch.float32", "float float32", "float32"),
        ("float16", "f32 f16 bf16", "f16"),
        ("flaot32", "float16 float32", "float32"),
        ("fp8", "f32 f16 q4_0 q8_0", "q8_0"),
        ("float8", "auto float16 float32", None),
        ("warn", "error warning", "warning"),
        ("flash-attn", "FLASH_ATTN_MLA FLASH_ATTN", "FLASH_ATTN"),
        ("48", "8 16 64 128", "64"),
        ("600", "8 16", None),
        ("avg", "mean cls", None),
        ("llama4", "mistral llama3", None),
        ("deepseek_v4", "deepseek_v3 deepseek_v31", None),
        ("deepseekv3", "deepseek_v31 deepseek_v3", "deepseek_v3"),
        ("qwen3.5", "qwen25 qwen3", "qwen3"),
    ],
)
def test_the_value_that_was_meant(value, choices, meant):
    assert meant_value(value, choices.split()) == meant
