"""Serve an editor with faults, help, completion and formatting for specs and cards."""

import os
from argparse import ArgumentParser, Namespace


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="accepted, as some editors add it")


def execute(arguments: Namespace) -> int:
    # The protocol gets the two pipes to itself: a plugin may print, and a spec may name /dev/stdin as data.
    requests, responses = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    from kimbal_dsl.lsp.server import create_server

    create_server().start_io(requests, responses)
    return 0
