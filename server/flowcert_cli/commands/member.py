"""`flowcert member`"""

from pathlib import Path
from typing import Annotated

import typer

from flowcert_cli.arguments import JsonOption
from flowcert_cli.terminal import Status, finish, print_json, print_wrapped

MOST_EXPLAINED = 20


def command(
    precondition: Annotated[
        Path, typer.Argument(metavar="PRECONDITION", help="A precondition exported as .json.")
    ],
    inputs: Annotated[
        str,
        typer.Option(
            "--input", metavar="1,2|FILE", help="Numbers, or a CSV, .npy or .npz of inputs."
        ),
    ],
    as_json: JsonOption = False,
) -> None:
    """Tell whether inputs meet an exported precondition.

    The exit status is 0 if all of them do, and 1 if any does not.
    """
    from flowcert_engine.preconditions.formats.stored import load_precondition
    from flowcert_engine.preconditions.inputs import read_inputs
    from flowcert_engine.preconditions.report import refusal

    loaded = load_precondition(precondition)
    table = read_inputs(inputs, loaded.schema)
    regions = loaded.locate_written(table).tolist()
    members = [region >= 0 for region in regions]
    if as_json:
        found = [region if region >= 0 else None for region in regions]
        print_json({"member": all(members), "members": members, "regions": found})
    elif len(members) == 1:
        holds = f"member: the postcondition holds here ({loaded.postcondition.text})"
        print_wrapped(holds if members[0] else f"not a member: {refusal(loaded, table, 0)}")
    else:
        print(f"{sum(members):,} of {len(members):,} inputs are members")
        refused = [sample for sample, member in enumerate(members) if not member]
        for sample in refused[:MOST_EXPLAINED]:
            print_wrapped(f"  input {sample + 1}: {refusal(loaded, table, sample)}")
        if len(refused) > MOST_EXPLAINED:
            print(f"  ... and {len(refused) - MOST_EXPLAINED:,} more, which --json lists")
    finish(Status.DONE if all(members) else Status.FAILED)
