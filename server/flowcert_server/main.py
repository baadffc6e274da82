"""The entry point of `flowcert-lsp`."""

import argparse
import gc
import signal
import sys
from contextlib import closing
from importlib.metadata import version


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="flowcert-lsp",
        description="The ConstraintFlow language server. An editor starts it, and speaks LSP to it "
        "on standard input and output.",
    )
    parser.add_argument("--version", action="version", version=f"flowcert {version('flowcert')}")
    parser.add_argument("--stdio", action="store_true", help="the default, and the only channel")
    parser.add_argument("--clientProcessId", metavar="PID", help="unused: it ends with its input")
    parser.parse_args()

    sys.exit(serve())


def serve() -> int:
    # Imported late, since the extension runs `--version` on each server that it finds.
    from flowcert_language.workers import take_standard_streams
    from flowcert_server import basis
    from flowcert_server.features import registration
    from flowcert_server.proofs import proving
    from flowcert_server.runs import commands
    from flowcert_server.server import Server

    # Python's own handler would wait for the thread that reads standard input.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    streams = take_standard_streams()
    server = Server()
    registration.register(server)
    basis.register(server)
    with proving.register(server), closing(commands.register(server)):
        # An analysis makes many objects and no cycles, so collections would only slow it.
        gc.freeze()
        gc.set_threshold(200_000)
        server.start_io(*streams)
    return server.protocol.exit_status
