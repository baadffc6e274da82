"""A model's output bounds from one pass, and a look inside that pass."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from flowcert.answers import Answer, with_files
from flowcert.arguments import (
    CertifierLike,
    File,
    Settings,
    TableLike,
    Texts,
    load_certifier,
    names_of,
    optional_path,
    source,
    steps,
    texts,
)
from flowcert.calls import evidence_now
from flowcert.jobs import job
from flowcert_engine.data.terms import Statement, Terms
from flowcert_engine.figures import picture_format
from flowcert_engine.network.source import ModelLike, as_model
from flowcert_engine.precision.results import Losses, NeuronView
from flowcert_engine.properties.outline import Outline, outline
from flowcert_engine.properties.property import Property
from flowcert_engine.reports.bounds import Inside, bounds_report, detailed_bounds
from flowcert_engine.reports.model import Report, Section
from flowcert_engine.reports.precision import neuron_plot
from flowcert_engine.reports.questions import region_table
from flowcert_engine.search import results
from flowcert_language.errors import InputError
from flowcert_language.library import DEFAULT_CERTIFIER

if TYPE_CHECKING:
    from flowcert_engine.network.graph import Network


@dataclass(frozen=True, repr=False, kw_only=True)
class OutputBounds(Answer, results.OutputBounds):
    """`losses` and `neuron` are there if they were asked for.

    `probabilities` has the range after a final Softmax, by output.
    """

    before_softmax: bool
    probabilities: Mapping[int, tuple[float, float]]
    by_layer: bool = False
    losses: Losses | None = None
    neuron: NeuronView | None = None
    outline: Outline | None = None
    statement: Statement | None = None

    def question(self) -> Sequence[str | Section]:
        return [region_table(self.outline, self.statement)] if self.outline else []

    def report(self, detailed: bool = False, previous: "OutputBounds | None" = None) -> Report:
        inside = Inside(self.by_layer, self.losses, self.neuron, self.probabilities)
        if detailed:
            return detailed_bounds(self, self.before_softmax, inside, previous)
        return bounds_report(self, self.before_softmax, inside)


@job
def bounds(
    model: ModelLike,
    property: File | None = None,
    *,
    certifier: CertifierLike = DEFAULT_CERTIFIER,
    set: Settings = (),
    domain: TableLike | None = None,
    where: Texts = (),
    post: Texts = (),
    names: Texts | None = None,
    label_column: str | None = None,
    head: str | None = None,
    layers: bool = False,
    optimise: int = 0,
    neuron: str | None = None,
    plot: File | None = None,
    dump: File | None = None,
) -> OutputBounds:
    """Bound a model's outputs in one pass, over a region that is given as for `certify`.

    `optimise` gives each bound so many steps on the certifier's free parameters. `layers` charges
    the lost margin to rules, layers and neurons. `neuron`, as "LAYER:INDEX", adds a view of that
    neuron, which `plot` draws. `dump` gets every layer's fields as arrays.
    """
    from flowcert_engine.network.heads import probabilities
    from flowcert_engine.network.load import load_network
    from flowcert_engine.search.bounds import output_bounds

    terms = Terms(
        optional_path(property),
        source(domain),
        texts(where),
        texts(post),
        names_of(names),
        label_column,
        head,
    )
    terms.require_region()
    if plot and neuron is None:
        raise InputError("--plot draws one neuron. Add --neuron LAYER:INDEX.")
    if dump and Path(dump).suffix.lower() != ".npz":
        raise InputError(f"--dump writes numpy's arrays. End {dump} in .npz.")
    format, loaded = picture_format(Path(plot)) if plot else "", load_certifier(certifier, set)
    network = load_network(as_model(model), lambda: loaded.declared)
    stated, statement = _stated(terms, network)
    scores = output_bounds(loaded, network, stated, steps(optimise))
    found = OutputBounds.of(
        scores,
        probabilities=probabilities(network, scores.lower, scores.upper),
        before_softmax=network.softmax,
        by_layer=layers,
        outline=outline(stated),
        statement=statement,
    )
    if not (layers or dump) and neuron is None:
        return found
    from flowcert_engine.precision.dump import dump as dumped
    from flowcert_engine.precision.inspection import Inspection

    inside, files = Inspection(loaded, network, stated, optimise), dict[Path, Callable[[], bytes]]()
    view = None if neuron is None else inside.neuron(neuron)
    if plot and view:
        files[Path(plot)] = lambda: neuron_plot(view, format)
    if dump:
        files[Path(dump)] = lambda: dumped(inside.snapshot(), evidence_now())
    return with_files(
        replace(found, losses=inside.losses() if layers else None, neuron=view), files.items()
    )


def _stated(terms: Terms, network: "Network") -> tuple[Property, Statement | None]:
    """A file that stands alone is read without the parser of conditions, which loads slowly."""
    from flowcert_engine.properties.vnnlib import load_property

    if terms.property and not terms.is_typed():
        return load_property(terms.property), None
    from flowcert_engine.data.domain import read_property

    return read_property(terms, network, needs_post=False)
