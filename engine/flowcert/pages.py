"""A result's HTML page. The proofs of its rules are looked up now, so a run pays nothing for it."""

from collections.abc import Sequence

from flowcert.arguments import load_certifier, shared_out
from flowcert.calls import Call, fingerprints
from flowcert_engine.certifier import Certifier
from flowcert_engine.network.load import load_network
from flowcert_engine.network.source import Model
from flowcert_engine.reports.audit import Proofs, audit_page
from flowcert_engine.reports.model import Report, Section
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.search.proofs import prove_certifier
from flowcert_language.errors import InputError


def page(call: Call, asked: Sequence[str | Section], report: Report, certified: bool) -> str:
    proofs = _proofs(call) if certified else []
    return audit_page(call.job, asked, report, proofs, call.evidence)


def _proofs(call: Call) -> Proofs:
    given = call.arguments
    certifiers = [given["certifier"]] if "certifier" in given else given.get("certifiers", [])
    model = given.get("model") if certifiers else None
    reread = [("certifier", certifiers), ("model", model)]
    for each in (found for role, value in reread for found, _ in fingerprints(role, value)):
        if each not in call.evidence.inputs:
            raise InputError(
                f"{each.name} has changed since the run, so no report can vouch for it."
            )
    loaded = map(load_certifier, certifiers, shared_out(given.get("set", ()), certifiers))
    return [(each.name, _verdicts(each, model)) for each in loaded]


def _verdicts(certifier: Certifier, model: Model | None) -> dict[tuple[str, str], str]:
    rules = None
    if model is not None:
        rules = Analyzer(certifier, load_network(model, lambda: certifier.declared)).rules
    return {rule: each.value for rule, each in prove_certifier(certifier, rules).verdicts.items()}
