"""Each flag of real vLLM and SGLang with values of each form: what `check` calls malformed, their parsers refuse."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from inferwatch.collectors.models.planned_launch import PlannedLaunch
from inferwatch.collectors.preflight.launch_flags import _form_problems
from inferwatch.collectors.preflight.readings import Readings
from inferwatch.core.preflight.fit.command import read_command

pytestmark = pytest.mark.real


@pytest.mark.parametrize("server", ["vllm", "sglang"])
def test_the_parser_refuses_all_that_check_calls_malformed(server):
    program = os.environ[f"INFERWATCH_TEST_{server.upper()}"]
    asking = [Path(program).with_name("python"), "-I", Path(__file__).with_name("ask_parser.py"), server]
    answers = json.loads(subprocess.check_output(asking, text=True, timeout=600).splitlines()[-1])
    installed, told = None, []
    for words, is_refused in answers:
        read = Readings(PlannedLaunch(read_command([program, "serve", *words]), Path(), {}, False), None, "/", None)
        read.installed = installed = installed or read.installed
        if any(problem.certain for name in read.flags.values for problem in _form_problems(read, name)):
            told.append((words, is_refused))
    refused = sum(is_refused for _, is_refused in answers)
    print(f"\n{len(answers)} launches, {refused} refused, {len(told)} of them told by their form")
    assert [words for words, is_refused in told if not is_refused] == []
    assert len(told) > refused / 5
