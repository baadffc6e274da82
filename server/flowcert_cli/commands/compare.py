"""`flowcert compare`"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flowcert_cli.arguments import JsonOption, ModelArgument, PropertyArgument
from flowcert_cli.places import placing_faults
from flowcert_cli.terminal import print_json, print_wrapped
from flowcert_language.files import refuse_overwriting, write_atomically

if TYPE_CHECKING:
    from flowcert_engine.comparison import CertifierPass


def command(
    certifiers: Annotated[
        list[str], typer.Argument(metavar="CERTIFIER...", help=".cf files or bundled names.")
    ],
    model: ModelArgument,
    property: PropertyArgument,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw it as .png, .svg or .pdf.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Run several certifiers side by side on one problem.

    Each makes a single pass. The plot shows the width by layer and the output bounds.
    """
    from flowcert_engine.certifier import load_certifier
    from flowcert_engine.comparison import measure, plot_comparison
    from flowcert_engine.figures import picture_format
    from flowcert_engine.properties.vnnlib import load_property

    if plot:
        picture_format(plot)
        refuse_overwriting(plot, [model, property, *map(Path, certifiers)])
    loaded, entries = load_property(property), []
    for name in certifiers:
        with placing_faults(name):
            entries.append(measure(name, load_certifier(name), model, loaded))
    if as_json:
        print_json({"certifiers": [_entry_json(entry) for entry in entries]})
    else:
        _print_table(entries)
    if plot:
        write_atomically(plot, plot_comparison(entries, picture_format(plot)))
        typer.echo(f"Wrote {plot}", err=True)


def _entry_json(entry: "CertifierPass") -> dict[str, Any]:
    summary = {"mean_width": entry.mean_width, "unstable": entry.unstable}
    return (
        {"certifier": entry.certifier, "verdict": entry.verdict.value}
        | summary
        | asdict(entry.bounds)
    )


def _print_table(entries: list["CertifierPass"]) -> None:
    width = max(len("certifier"), *(len(entry.certifier) for entry in entries))
    row = f"{{:<{width}}}  {{:<11}} {{:>12}} {{:>9}} {{:>9}}".format
    print(row("certifier", "single pass", "output width", "unstable", "ms"))
    for entry in entries:
        figures = f"{entry.mean_width:.4g}", entry.unstable, f"{1000 * entry.bounds.seconds:.1f}"
        print(row(entry.certifier, entry.verdict.value, *figures))
    for entry in entries:
        if entry.bounds.reason:
            print_wrapped(f"\n{entry.certifier}: {entry.bounds.reason}")
