"""A command's help, with arguments named as the docs name them and without Python's types."""

from typing import Any

from typer.core import TyperArgument, TyperCommand

from flowcert_cli.arguments import MEANINGS


class PlainCommand(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(str(each.metavar) for each in self._arguments()), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Arguments"):
            formatter.write_dl(
                [
                    (name, each.help or MEANINGS[name])
                    for each in self._arguments()
                    for name in (word.strip("[].") for word in str(each.metavar).split())
                ]
            )
        options = (each for each in self.get_params(ctx) if not isinstance(each, TyperArgument))
        with formatter.section("Options"):
            formatter.write_dl([each.get_help_record(ctx) for each in options])

    def _arguments(self) -> list[TyperArgument]:
        return [each for each in self.params if isinstance(each, TyperArgument)]
