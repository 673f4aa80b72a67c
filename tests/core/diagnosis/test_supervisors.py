"""What Slurm and systemd say when they end a launch, or cannot begin it."""

import pytest

from inferwatch.api import diagnose_text
from tests.support.stage import READY

JOURNAL = "Mar 09 10:00:00 box (x)[55]: a.service: Failed at step "


def test_a_preempted_job_has_failed():
    ended = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO PREEMPTION ***\n"
    assert diagnose_text(READY + ended + "INFO:     Shutting down\n").cause.rule == "job-preempted"


@pytest.mark.parametrize(
    ("step", "program", "setting"),
    [("EXEC", "vllm", "ExecStart="), ("USER", "ollama", "User="), ("CHDIR", "vllm", "WorkingDirectory="), ("NAMESPACE", "llama-server", "EXIT_NAMESPACE")],
)  # fmt: skip
def test_the_step_that_systemd_failed_at_names_the_setting(step, program, setting):
    (advice,) = diagnose_text(f"{JOURNAL}{step} spawning /usr/local/bin/{program}: No such process\n").cause.advice
    assert setting in advice


def test_another_units_failure_is_not_the_servers():
    assert diagnose_text(f"{READY}{JOURNAL}EXEC spawning /usr/bin/backup: No such file or directory\n").state == "ready"
