import json
import xml.etree.ElementTree as ElementTree
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import z3

from flowcert_engine.certifier import load_certifier
from flowcert_engine.preconditions.covering.cover import cover
from flowcert_engine.preconditions.covering.widen import widen
from flowcert_engine.preconditions.formats.export import Format, export
from flowcert_engine.preconditions.formats.stored import load_precondition
from flowcert_engine.preconditions.inputs import read_inputs
from flowcert_engine.preconditions.paths.derive import derive
from flowcert_engine.preconditions.plot import plot
from flowcert_engine.preconditions.reading import load_problem
from flowcert_engine.properties.vnnlib import parse_property
from flowcert_engine.search.results import Verdict
from flowcert_engine.search.verifier import Verifier
from flowcert_language.errors import InputError
from tests.engine.networks import (
    conv_network,
    dense_network,
    network_of,
    write_dense,
    write_property,
)
from tests.engine.preconditions.cases import PAPER, paper_problem, rough_parameters

VERSION_1 = Path(__file__).with_name("version_1.json")
NAMES = ["a)\n(assert false) ; |", "$\\frac{1}$ <b>&"]


@patch("flowcert_engine.preconditions.covering.widen.SEARCH_SHARE", 0)
def widened():
    """With no time for the search, it keeps some signs."""
    network = network_of(*rough_parameters(2, (6, 16, 16, 3)))
    return widen(load_problem(network, np.full(6, 0.5), epsilon=0.5), load_certifier("deeppoly"))


def test_version_1_still_opens():
    """A triangle in fractions, a box, and a box in which X_0 - X_1 stays non-negative."""
    points = [[1, 2], [0, 2], [-2.5, -2.5], [11, 11], [10.5, 11], [0, 0]]
    assert load_precondition(VERSION_1).locate(points).tolist() == [0, -1, 1, 2, -1, -1]


@pytest.mark.parametrize(
    ("name", "counts"),
    [("path", [3096, 40]), ("cover", [2584, 313, 119, 66, 54]), ("widened", [2788, 348])],
)
def test_a_guard_of_the_first_release_opens_whole(name, counts):
    """The files, and the points of a grid outside and in each region, are as 0.1.0 gave them."""
    path = Path(__file__).with_name("stored_by_0.1.0") / f"{name}.json"
    guard, grid = load_precondition(path), np.mgrid[-3:4:0.125, -3:4:0.125].reshape(2, -1).T
    added = {"version": 2, "categories": [], "evidence": None}
    assert json.loads(export(guard, Format.JSON)) == json.loads(path.read_text()) | added
    assert np.bincount(guard.locate(grid) + 1).tolist() == counts


@pytest.mark.parametrize("kind", ["floats", "fractions", "signs"])
def test_json_gives_back_the_same_precondition(tmp_path, kind):
    problem = load_problem(network_of(*rough_parameters(1, (6, 4, 4, 2))), np.full(6, 0.5))
    result = widened() if kind == "signs" else derive(problem, exact=kind == "fractions")
    text = export(result.precondition, Format.JSON)
    (tmp_path / "p.json").write_text("\ufeff" + text, "utf-8")
    loaded = load_precondition(tmp_path / "p.json")
    points = np.random.default_rng(0).normal(0.5, 0.25, (500, 6))
    assert export(loaded, Format.JSON) == text
    assert set(loaded.locate(points)) == {0, -1}
    assert (loaded.locate(points) == result.precondition.locate(points)).all()


@pytest.mark.parametrize(
    ("typed", "region"),
    [
        ("1,2", 0),
        ("0.95,1.9", 0),
        ("0,5/3", -1),
        ("10/9,20/9", -1),
        ("10.5,10.5", 2),
        ("10.5,10.50000000000000001", -1),
    ],
)
def test_a_number_on_an_edge_is_judged_as_written(typed, region):
    guard = load_precondition(VERSION_1)
    assert guard.locate_written(read_inputs(typed, guard.schema)) == [region]


def test_a_guard_takes_a_data_frames_columns_by_name():
    guard = load_precondition(VERSION_1)
    frame = pd.DataFrame([[0.95, 1.9], [1.9, 0.95], [0.95, None]], columns=guard.names[::-1])
    assert guard.locate(frame).tolist() == [-1, 0, -1]
    assert frame.iloc[1] in guard and frame[:1] not in guard


def places(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key)
            yield from places(item, (*path, key))


def test_a_damaged_file_is_refused_or_still_usable(tmp_path):
    refused = 0
    for *parents, last in places(json.loads(VERSION_1.read_text())):
        for wrong in (None, "1e999999999", [], -1, float("nan")):
            stored = holder = json.loads(VERSION_1.read_text())
            for key in parents:
                holder = holder[key]
            holder[last] = wrong
            (tmp_path / "p.json").write_text(json.dumps(stored))
            try:
                load_precondition(tmp_path / "p.json").locate([[1, 2], [11, 11]])
            except InputError:
                refused += 1
    assert refused > 300


def test_a_later_version_is_refused(tmp_path):
    (tmp_path / "p.json").write_text(VERSION_1.read_text().replace('"version": 1', '"version": 3'))
    with pytest.raises(InputError, match="version 3"):
        load_precondition(tmp_path / "p.json")


def test_names_stay_text():
    result = derive(paper_problem(names=NAMES))
    assert len(z3.parse_smt2_string(export(result.precondition, Format.SMTLIB))) == 1
    assert (
        len(parse_property(export(result.precondition, Format.VNNLIB), "p").regions[0].cases) == 4
    )
    assert NAMES[1] in ElementTree.fromstring(plot(result)).itertext()


def test_formats_that_cannot_hold_a_region_say_so():
    with pytest.raises(InputError, match="not linear rows"):
        export(widened().precondition, Format.SMTLIB)
    with pytest.raises(InputError, match="bounded region"):
        export(derive(paper_problem(post=[])).precondition, Format.VNNLIB)
    with pytest.raises(InputError, match="thinner than the margin"):
        export(derive(paper_problem()).precondition, Format.VNNLIB, margin=1)


def certified(model, precondition):
    stated = parse_property(export(precondition, Format.VNNLIB), "p")
    return Verifier.for_model(load_certifier("deeppoly"), model).decide(stated).verdict


def test_certify_proves_the_papers_export(tmp_path):
    model, problem = write_dense(tmp_path / "paper.onnx", *PAPER), paper_problem(epsilon=4)
    precondition = derive(problem).precondition
    assert certified(model, precondition) is Verdict.HOLDS
    assert (
        certified(model, cover(problem, load_certifier("deeppoly")).precondition) is Verdict.HOLDS
    )
    too_large = replace(precondition, regions=(precondition.regions[0].take([0, 1]),))
    assert certified(model, too_large) is Verdict.VIOLATED


@pytest.mark.parametrize("post", ["safe", "0.13255 < Y_0 < 0.13265"])
def test_certify_proves_an_acas_xu_export(vnncomp, post):
    model, stated = (
        vnncomp / "acasxu" / name for name in ("ACASXU_run2a_1_1_batch_2000.onnx", "prop_3.vnnlib")
    )
    result = derive(load_problem(model, "-0.301042,0,0.49669,0.4,0.4", [post], stated))
    assert certified(model, result.precondition) is Verdict.HOLDS


def test_every_kind_of_result_is_drawn():
    results = [
        derive(paper_problem(post=["Y_0 < 0"])),
        derive(paper_problem(post=["Y_0 = 6"])),
        derive(load_problem(dense_network(0, (1, 4, 2)), "0.5")),
        derive(load_problem(conv_network(0), np.full(16, 0.3))),
        widened(),
    ]
    pictures = [plot(result, "svg", "#abcdef", None) for result in results]
    assert all(b"#abcdef" in picture for picture in pictures)
    assert [b"#2e9bd6" in picture for picture in pictures] == [False, True, True, True, True]
    assert [b"<image" in picture for picture in pictures] == [False, False, False, True, False]


def test_inputs_of_very_different_sizes_are_exported(tmp_path):
    box = write_property(tmp_path / "box.vnnlib", [0, 0], [1, 1e10], 1)
    network = network_of(([[1, 1e-10]], [-0.5]), ([[1]], [0]))
    result = derive(load_problem(network, [0.1, 7e9], ["0.25 < Y_0 < 0.75", "X_0 < 0.2"], box))
    (region,) = parse_property(export(result.precondition, Format.VNNLIB)).regions
    assert float(region.box.lower[1]) == pytest.approx(0.55e10, rel=1e-4)
