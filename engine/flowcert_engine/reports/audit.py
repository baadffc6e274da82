"""What an auditor needs beside a result: the question, what the answer assumes, and its sources."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from flowcert_engine.evidence import Evidence
from flowcert_engine.reports.html import Chapter, as_page
from flowcert_engine.reports.model import Report, Section, Statements, Table, Verbatim

# By job. A field is the name of an input, by the argument that gave it.
QUESTIONS = {
    "check": "Is every rule of {certifier} sound?",
    "check_all": "Is every rule of {certifier} sound?",
    "bounds": "Between which bounds do the outputs of {model} stay, over the region?",
    "certify": "Does {model} meet the property on every input of the region?",
    "compete": "Does {model} meet the property on every input of the region?",
    "compare": "How tightly does one pass of each of {certifier} bound {model}, on {property}?",
    "compare_instances": "Which of the instances in {instances} does each of {certifier} settle?",
    "certify_instances": "Does each model in {instances} meet its property?",
    "certify_data": "On which samples of {data} does {model} keep its answer as the inputs move?",
    "radius": "How far can each sample of {data} move before {model} may change its answer?",
    "precondition": "Which inputs on a test input's path through {model} meet {post}?",
    "cover": "On which inputs does {model} meet {post}?",
    "widen": "On which inputs near a test input does {model} meet {post}?",
    "verify_path": "Does {model} meet {post} on all of a test input's path in the box?",
    "member": "Do the inputs meet the precondition?",
    "repair": "Which new weights make {model} meet {post}?",
}
OF_NETWORKS = (
    "A proof is about the network over the real numbers, with the weights in the file whose hash "
    "is below. A deployed model rounds as it runs, and no proof here covers that error: leave room "
    "for it in each threshold.",
    "Nothing is claimed of an input outside the stated region, or of any step that prepares an "
    "input outside the model's file.",
)
TRUSTED = (
    "A proof trusts Flowcert to read its inputs rightly and to bound its own rounding, and Z3 to "
    "be right where it finds a rule sound."
)
# Each certifier's name, and the verdicts on its rules by transformer and operator.
Proofs = Sequence[tuple[str, Mapping[tuple[str, str], str]]]


def audit_page(
    job: str, asked: Sequence[str | Section], report: Report, proofs: Proofs, evidence: Evidence
) -> str:
    """A result that has put its question in words of its own begins `asked` with it."""
    names = _Names(evidence)
    if not asked or not isinstance(asked[0], str):
        asked = [QUESTIONS[job].format_map(names), *asked]
    about_networks = not job.startswith("check")
    assumed = [*OF_NETWORKS * about_networks, TRUSTED]
    chapters = (
        Chapter("Question", [each for each in asked if not isinstance(each, Table)]),
        Chapter("Answer", [report]),
        Chapter("The region", [each for each in asked if isinstance(each, Table)]),
        Chapter("What the answer assumes", assumed),
        Chapter("Proved rules", [*_rules(proofs)] * (about_networks and job != "member")),
        Chapter("Evidence", [*_evidence(evidence)]),
    )
    subject = next(
        (names[role] for role in ("model", "instances", "certifier") if role in names), ""
    )
    written = (
        f"Written by Flowcert {evidence.version} on {datetime.now(UTC):%Y-%m-%d at %H:%M} UTC."
    )
    return as_page(f"Flowcert report{f' on {subject}' if subject else ''}", written, chapters)


class _Names(dict[str, str]):
    def __init__(self, evidence: Evidence) -> None:
        for role in {each.role for each in evidence.inputs}:
            self[role] = ", ".join(each.name for each in evidence.inputs if each.role == role)
        typed = evidence.options.get("post") or ()
        stated = " and ".join([typed] if isinstance(typed, str) else typed)
        self["post"] = stated or self.get("property", "the postcondition")

    def __missing__(self, role: str) -> str:
        """A short list in memory is recorded as an option."""
        return f"the {role}"


def _rules(proofs: Proofs) -> Iterator[str | Section]:
    if proofs:
        yield (
            "Every bound comes from a certifier, which has a rule for each kind of layer. A proved "
            "rule is sound on every network. These are the rules for the model's layers."
        )
    else:
        yield "None: this answer rests on no certifier."
    for certifier, verdicts in proofs:
        rows = tuple((operator, owner, verdict) for (owner, operator), verdict in verdicts.items())
        yield Table(certifier, "", ("operator", "transformer", "verdict"), rows)


def _evidence(evidence: Evidence) -> Iterator[Section]:
    yield Verbatim("To repeat the run", evidence.command)
    rows = tuple((x.role, x.name, x.sha256 or "none: it was read once") for x in evidence.inputs)
    note = "A model's hash is that of its unpacked file, followed by any external data."
    yield Table("Inputs", note, ("role", "name", "SHA-256"), rows)
    options = ((k, x) for k, x in evidence.options.items() if x is not None and x != [])
    yield Statements("Options", tuple((k, json.dumps(x, ensure_ascii=False)) for k, x in options))
