"""The model of a report and its renderers, for front ends. Importing this loads no numpy."""

from flowcert_engine.reports.advice import in_words_of, respelt
from flowcert_engine.reports.model import (
    INK,
    Action,
    Picture,
    Report,
    Section,
    Status,
    Table,
    Tone,
    data_uri,
)
from flowcert_engine.reports.panel import as_message, as_panel
from flowcert_engine.reports.terminal import WIDTH, as_json, as_text, inert, wrapped

__all__ = [
    "INK", "WIDTH", "Action", "Picture", "Report", "Section", "Status", "Table", "Tone",
    "as_json", "as_message", "as_panel", "as_text", "data_uri", "in_words_of", "inert", "respelt",
    "wrapped",
]  # fmt: skip
