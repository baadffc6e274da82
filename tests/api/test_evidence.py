import hashlib
import json
import math
import shlex
from html.parser import HTMLParser
from importlib.metadata import version
from pathlib import Path

import onnx
import pandas as pd
import pytest

import flowcert as api
from tests.engine.networks import write_dense

MARKUP = '<img src=x onerror="f()">$a$'
ESCAPE = "\x1b[2J"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def sha256(name):
    return hashlib.sha256(Path(name).read_bytes()).hexdigest()


def test_a_result_and_its_page_say_how_to_repeat_it(flowcert, folder):
    command = ["certify", "interval", "sum.onnx", "false.vnnlib", "--json", "--report", "a b.html"]
    done = flowcert(*command)
    evidence, page = json.loads(done.stdout)["evidence"], Page(Path("a b.html").read_text("utf-8"))
    hashes = {each["role"]: each["sha256"] for each in evidence["inputs"]}
    assert (hashes["model"], hashes["property"]) == (sha256("sum.onnx"), sha256("false.vnnlib"))
    assert shlex.split(evidence["command"]) == ["flowcert", *command]
    assert (evidence["version"], evidence["options"]["timeout"]) == (version("flowcert"), 300)
    said = ("Violated", "Y_0 >= 1.5", "real numbers", "Reluintervalproved", evidence["command"])
    assert [x for x in (*said, *hashes.values()) if x not in page.text] == []
    assert done.returncode == 1


def test_names_stay_text_and_a_page_needs_no_other_file(folder):
    found = api.precondition("sum.onnx", [1, 1], "Y_0 < 3", names=[MARKUP, "b"], epsilon=0.5)
    for page in Page(found.to_html()), Page(found._repr_html_()):
        assert MARKUP in page.text and "script" not in dict(page.tags)
        links = [
            x for _, each in page.tags for k, x in each.items() if k in ("src", "href", "onerror")
        ]
        assert links and all(each.startswith("data:image/") for each in links)


def test_no_page_vouches_for_a_model_that_has_changed(folder):
    found = api.bounds("interval", "sum.onnx", "true.vnnlib")
    write_dense(folder / "sum.onnx", ([[9, 9]], [0]))
    with pytest.raises(api.InputError, match="has changed"):
        found.save_report("page.html")


def test_equal_tables_have_one_hash(folder):
    tables = [pd.DataFrame({"a": [0.5, end], "b": [0.1, 0.2]}) for end in (0.7, 0.7, 0.8)]
    found = [api.bounds("interval", "sum.onnx", domain=each).evidence.inputs for each in tables]
    assert found[0] == found[1] != found[2]


def test_a_guard_refuses_another_model(flowcert, folder):
    api.precondition("sum.onnx", [1, 1], "Y_0 < 3", epsilon=0.5, export=["g.json", "g.vnnlib"])
    api.save_precondition(api.load_precondition("g.json", model=onnx.load("sum.onnx")), "g.smt2")
    assert all(sha256("sum.onnx") in Path(x).read_text() for x in ("g.json", "g.vnnlib", "g.smt2"))
    write_dense(folder / "other.onnx", ([[9, 9]], [0]))
    done = flowcert("member", "g.json", "--input", "1,1", "--model", "other.onnx")
    assert (done.returncode, done.stdout) == (2, "") and "another model" in done.stderr
    first_release = Path(__file__).parents[1] / "engine" / "preconditions" / "version_1.json"
    with pytest.raises(api.InputError, match="does not record its model"):
        api.load_precondition(first_release, model="sum.onnx")


def test_escape_codes_in_a_model_never_reach_the_terminal(flowcert, folder):
    model = onnx.load("sum.onnx")
    for node in model.graph.node:
        node.name += ESCAPE
    assert "\x1b" not in str(
        api.bounds("interval", model, "true.vnnlib", layers=True, neuron="1:0")
    )
    assert "\x1b" not in str(api.precondition(model, [1, 1], "Y_0 < 3", steps=True))
    model.graph.node[0].op_type = ESCAPE
    onnx.save(model, "odd.onnx")
    refused = flowcert("bounds", "interval", "odd.onnx", "true.vnnlib").stderr
    assert "[2J" in refused and "\x1b" not in refused


def test_a_page_credits_only_what_the_proof_rests_on(folder):
    rows = pd.DataFrame({"a": [0.1, 0.3, 0.9], "b": [0.2, 0.4, 0.8]})
    text = Page(api.cover("sum.onnx", post="Y_0 < 1", data=rows).to_html()).text
    assert "meet Y_0 < 1?" in text and "rests on no certifier" in text
    mended = api.repair(
        "sum.onnx", "false.vnnlib", "new.onnx", certifier="interval", timeout=math.inf
    )
    assert sha256("new.onnx") in Page(mended.to_html()).text
