"""`flowcert bounds`"""

from dataclasses import asdict
from typing import Annotated

import typer

from flowcert_cli.arguments import CertifierArgument, JsonOption, ModelArgument, PropertyArgument
from flowcert_cli.places import placing_faults
from flowcert_cli.terminal import print_json


def command(
    certifier: CertifierArgument,
    model: ModelArgument,
    property: PropertyArgument,
    layers: Annotated[
        bool,
        typer.Option("--layers", help="Show each layer's mean width, unstable neurons and time."),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Bound a model's outputs, in one pass of a certifier.

    A certifier that is not proved runs too, and its bounds are marked as not guaranteed.
    """
    from flowcert_cli.reports.bounds import bounds_text, layers_text
    from flowcert_engine.certifier import load_certifier
    from flowcert_engine.network.load import load_network
    from flowcert_engine.properties.vnnlib import load_property
    from flowcert_engine.search.bounds import output_bounds

    with placing_faults(certifier):
        loaded, network = load_certifier(certifier), load_network(model)
        bounds = output_bounds(loaded, network, load_property(property))
    if as_json:
        print_json(asdict(bounds) | {"before_softmax": network.softmax})
        return
    if layers:
        print(layers_text(bounds.layers), end="\n\n")
    print(bounds_text(bounds, network.softmax))
