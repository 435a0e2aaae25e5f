"""The command-line options that `bench.hop` and `bench.scale` share."""

import argparse
import os
import shlex


def add_choice(parser, flag, names):
    def parse(text):
        if unknown := set(text.split(",")) - set(names):
            raise argparse.ArgumentTypeError(f"{', '.join(unknown)}: not among {', '.join(names)}")
        return text.split(",")

    parser.add_argument(flag, type=parse, default=list(names), metavar=",".join(names))


def add_serve_options(parser):
    words = {"type": shlex.split, "default": [], "metavar": "WORDS"}
    parser.add_argument("--serve-flags", help="as in --serve-flags='--mode observe'", **words)
    parser.add_argument("--wrapper", help="a command to run `serve` under", **words)


def serve_options(options):
    env = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
    return {"flags": options.serve_flags, "wrapper": options.wrapper, "env": env}
