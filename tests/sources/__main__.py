"""Checks every advised flag and variable, metric name and message pattern against the servers' source.

    python -m tests.sources vllm@0.32.0=~/vllm vllm@0.14.0=~/vllm-0.14 triton=~/server,~/core

Give a server's releases from the oldest to the newest. An unpacked wheel will do. Exits 1 if anything is missing.
"""

import argparse
import sys
from pathlib import Path

from inferwatch.core.dialects import DIALECTS
from inferwatch.core.rules import settings
from tests.sources.assumptions import advised_settings, message_patterns, metric_names
from tests.sources.checkout import Checkout
from tests.sources.findings import disagreements
from tests.sources.flag_lists import flag_lists


def checkout(text):
    name, _, paths = text.partition("=")
    server, _, release = name.partition("@")
    folders = [Path(path).expanduser() for path in paths.split(",")]
    if server not in DIALECTS:
        raise argparse.ArgumentTypeError(f"unknown server {server!r}; known are {', '.join(DIALECTS)}")
    if not paths or not all(folder.is_dir() for folder in folders):
        raise argparse.ArgumentTypeError(f"{paths!r} is not a folder")
    return Checkout(server, release, folders)


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", nargs="+", type=checkout, metavar="SERVER[@RELEASE]=FOLDER[,FOLDER]")
    parser.add_argument("--write", action="store_true", help="write NAME.flags.toml instead; give every release")
    arguments, missing = parser.parse_args(words), 0
    for server in DIALECTS:
        if not (checkouts := [one for one in arguments.checkouts if one.server == server]):
            print(f"{server}: not checked")
            continue
        if arguments.write and checkouts[-1].flags:
            Path(settings.__file__).with_name(f"{server}.flags.toml").write_text(flag_lists(checkouts))
            continue
        found = disagreements(checkouts)
        missing += len(found)
        counts = (len(of(server)) for of in (advised_settings, metric_names, message_patterns))
        print(*found, "{}: {} settings, {} metrics and {} patterns checked".format(server, *counts), sep="\n")
    return int(missing > 0)


if __name__ == "__main__":
    sys.exit(main())
