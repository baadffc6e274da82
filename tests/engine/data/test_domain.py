from dataclasses import replace
from fractions import Fraction as F
from itertools import product

import numpy as np
import pytest

from flowcert_engine.data.domain import read_property
from flowcert_engine.data.terms import Terms
from flowcert_engine.network.signature import Final, Head
from flowcert_language.errors import InputError
from tests.engine.networks import dense_network, write_property

PEOPLE = {"age": np.arange(20, 60), "sex": np.arange(40) % 2 + 1, "body mass": np.arange(40) / 4}
HEAD = Head("p", (2,), 0, Final.SOFTMAX, ("ill", "well"))
NETWORK = replace(dense_network(0, (3, 2)), heads=(HEAD,))


def stated(network=NETWORK, **options):
    terms = Terms(**{"domain": PEOPLE, "post": ["class = well"]} | options)
    return read_property(terms, network)[0]


def is_unsafe(property, x, y):
    return any(
        all(a <= v <= b for a, v, b in zip(region.box.lower, x, region.box.upper, strict=True))
        and any(all(row.is_met(x, y) for row in case) for case in region.cases)
        for region in property.regions
    )


@pytest.mark.parametrize(
    ("where", "meaning"),
    [
        ([], lambda age, sex, mass: True),
        (["30 <= age < 40", "sex = 1"], lambda age, sex, mass: 30 <= age < 40 and sex == 1),
        (["sex != 1 or age > 30"], lambda age, sex, mass: sex != 1 or age > 30),
        (["age - 4 Body_Mass <= 22"], lambda age, sex, mass: age - 4 * mass <= 22),
        (["age in {20, 40, 70}"], lambda age, sex, mass: age in (20, 40)),
    ],
)
def test_the_region_is_the_tables_ranges_narrowed(where, meaning):
    property = stated(where=where)
    for x in product((19, 20, 30, 40, 59, 70), (1, F(3, 2), 2), (0, 2, F(39, 4), 10)):
        inside = 20 <= x[0] <= 59 and x[1] in (1, 2) and x[2] < 10 and meaning(*x)
        assert is_unsafe(property, x, [0.5, 0.5]) == inside
        assert not is_unsafe(property, x, [0.4, 0.6])


def test_a_category_of_text_is_named_in_where():
    network = replace(NETWORK, categories={1: ("blue", "dark red")})
    options = {"domain": None, "names": ["a", "colour", "b"]}
    where = ["0 <= a <= b <= 1", "colour = Dark red"]
    (region,) = stated(network, where=where, **options).regions
    assert (region.box.lower, region.box.upper) == ((0, 1, 0), (1, 1, 1))
    with pytest.raises(InputError, match="Did you mean `blue`"):
        stated(network, where=["colour = blu"], **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": ["agee < 30"]}, "Did you mean `age`"),
        ({"where": ["age > 70"]}, "No input meets .* `age` runs from 20 to 59"),
        ({"where": ["1 < sex < 2"]}, "No input meets .* `sex` is one of 1, 2"),
        ({"where": ["age + body mass < 20"]}, "No input meets"),
        ({"where": ["Y_0 > 0"]}, "Speak of inputs only"),
        ({"where": ["0 <= X_0 <= 1"], "domain": None}, "unbounded in `X_1` and 1 more"),
        ({"post": ["class = wel"]}, "Did you mean `well`"),
        ({"post": ["P(cured) > 0.5"]}, "no class `cured`"),
        ({"post": []}, "Add --post"),
    ],
)
def test_one_message_names_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        stated(**options)


def test_a_property_file_may_give_the_region(tmp_path):
    box = write_property(tmp_path / "box.vnnlib", [0] * 3, [1] * 3, 2)
    (region,) = stated(property=box, domain=None, where=["X_1 >= 0.5"]).regions
    assert region.box.lower == (0, 0.5, 0)
    with pytest.raises(InputError, match="each give the region"):
        stated(property=box)
    whole = write_property(tmp_path / "p.vnnlib", [0] * 3, [1] * 3, 2, "(<= Y_0 Y_1)")
    with pytest.raises(InputError, match="each say what the outputs"):
        stated(property=whole, domain=None)
