"""The commands of the environment that runs pytest. `make test-lowest` makes one for them."""

from functools import partial

from flowcert_cli.app import COMMANDS
from tests.install.tour import take_tour


def test_every_command_works_on_the_example(flowcert, tmp_path):
    take_tour(partial(flowcert, cwd=tmp_path))


def test_every_command_has_its_help(flowcert):
    for words in [[], *([name] for name in COMMANDS)]:
        done = flowcert(*words, "--help")
        assert (done.returncode, "Usage:" in done.stdout) == (0, True), done
