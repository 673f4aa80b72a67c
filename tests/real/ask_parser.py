"""Run by a server's own Python: prints which of VALUES its parser refuses after each of its long flags."""

import argparse
import contextlib
import io
import json
import sys

VALUES = [
    *([word] for word in ("8", "-1", "0.5", "1e3", "4k", "4K", "4Ki", "1.5M", "1.5k", "1_000", "auto", "word", "None", "")),
    *([word] for word in ("true", "a=1", "{}", "[]", '{"a": 8k}', "{a:1}", '"quoted"', "4GB")),
    [],
]  # fmt: skip


def parser_of(server):
    if server == "sglang":
        from sglang.srt.server_args import ServerArgs

        ServerArgs.add_cli_args(parser := argparse.ArgumentParser())
        return parser, ["--model-path", "model"]
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    return ServeSubcommand().subparser_init(FlexibleArgumentParser().add_subparsers()), ["model"]


def refuses(parser, words):
    with contextlib.redirect_stderr(io.StringIO()):
        try:
            parser.parse_args(words)
        except (SystemExit, Exception):
            return True
    return False


if __name__ == "__main__":
    parser, model = parser_of(sys.argv[1])
    parser.format_usage = str
    flags = [
        flag for flag in parser._option_string_actions if flag.startswith("--") and flag not in ("--help", "--config")
    ]
    launches = [[*model, flag, *words] for flag in flags for words in VALUES]
    print(json.dumps([(words, refuses(parser, words)) for words in launches]))
