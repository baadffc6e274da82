import io
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from flowcert_engine.data.schema import Schema
from flowcert_engine.data.tables import Table, add_labels, read_table
from flowcert_language.errors import InputError
from tests.engine.networks import network_of

INPUTS, LABELS = [[0.5, -1.25, 1234.5], [0.75, 2.0, 15000.0]], [0, 2]
ROWS = "0.5,-1.25,1234.5,0\n0.75,2,15000,2\n"
THREE = Schema((1, 3), classes=range(3))
HEADER = "a,b,c,label\n"
GERMAN = "a;b;c;Klasse\n0,5;-1,25;1.234,5;0\n0,75;2;15.000;2\n"


@pytest.fixture
def csv(tmp_path):
    def read(text, shape=3, names=None, classes=range(3), **options):
        (path := tmp_path / "data.csv").write_bytes(text.encode())
        return read_table(path, Schema((shape,), names, classes), **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        HEADER + ROWS,
        "\N{ZERO WIDTH NO-BREAK SPACE}" + (HEADER + ROWS).replace("\n", "\r\n"),
        ROWS.replace("\n", "\r"),
        "Run 3; taken in 2024\n\n" + HEADER + ",,,\n" + ROWS + "\n,,,\n",
        "Samples,2024,,\n" + HEADER + ",mm,kg,\n" + ROWS,
        "sep=;\n" + GERMAN,
        "Messung, Tag 1;;;\n" + GERMAN,
        '"0,5","-1,25","1234,5",0\n"0,75",2,15000,2\n',
        '0.5,-1.25,"1,234.5",0\n0.75,2,"15,000",2\n',
        "0,5\t\N{MINUS SIGN}1,25\t1\N{NO-BREAK SPACE}234,5\t0\n0,75\t2\t15 000\t2\n",
        "# a b c label\n" + ROWS.replace(",", "  "),
        ROWS.replace(",", " , ").replace("\n", ",\n"),
        "Label,a,b,c\n0,0.5,-1.25,1234.5\n2,0.75,2,1.5e4\n",
        "0.0,0.5,-1.25,1234.5\n2.0,0.75,2,15000\n",
        ",0,1,2,label\n0,0.5,-1.25,1234.5,0\n1,0.75,2,15000,2\n",
        ",a,b,c,label\n,0.5,-1.25,1234.5,0\n,0.75,2,15000,2\n",
        "X_2,class,X_0,X_1\n1234.5,0,0.5,-1.25\n15000,2,0.75,2\n",
        HEADER + ROWS.replace("\n", "\n" + HEADER, 1),
        "id,a,b,c,label,note\np1,0.5,-1.25,1234.5,0,seen twice\np2,0.75,2,15000,2,\n",
        "size,size,mass,truth\n" + HEADER + ROWS,
    ],
)
def test_a_csv_as_people_save_it(csv, text):
    table = csv(text)
    assert (table.inputs.tolist(), table.labels.tolist()) == (INPUTS, LABELS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        (HEADER, "no rows of numbers"),
        (ROWS + "1,2,0\n", ":3: This row has 3 cells"),
        (ROWS + "Total,1,2,0\n", ":3: Column 1 has 'Total'"),
        (ROWS.replace("0.5", "#N/A"), ":1: Column 1 has '#N/A'"),
        (ROWS.replace("0.5", "o.5"), ":1: Column 1 has 'o.5'"),
        (ROWS.replace("0.5", ""), ":1: Column 1 is empty"),
        (ROWS.replace("2,15", "nan,15"), ":2: Column 2 has 'nan'"),
        (ROWS.replace("15000", "15_000"), "'15_000'"),
        (HEADER + "1,2,3,cat\n", "'cat'"),
        (HEADER + "1,2,3,3\n", ":2: the label '3' .* 0, 1, 2"),
        (HEADER + "1,2,3,0.5\n", "the label '0.5'"),
        ("0,5;1;1;0\n0.5;1;1;0\n", "decimal mark"),
        ("1,250;5;5;0\n", "decimals or a thousands separator"),
        ("1.250;5;5;0\n", "decimals or a thousands separator"),
        ("1,5,5,0\n0,5,5,2\n", "'column 1' or 'column 4' could be"),
        ("0,5,5,1\n0,5,5,3\n", "'column 1' or 'column 4' could be"),
        ("0,1,2,3\n" + ROWS, "a sample or a header"),
        ("0,1,2,3\n5,6,7,1\n", "a sample or a header"),
        ("0.5,1.5,0\n0.5,2.5,2\n", "column 3 could be an input, or labels"),
        ("a,b,c,weight\n2,1.5,3,0.5\n", "'a' or 'weight' could be"),
        ("px3,px2,px1,label\n" + ROWS, "out of order: px3, px2, px1"),
        ("a,b,c\n" + ROWS, "header has 3 cells"),
        ("a,sex,b,outcome\n0.5,f,0.5,0.25\n", "'a' or 'outcome'"),
        ("a,b,c,label,note\n1,2,3,0,x\n1,2,0,x\n", ":3: This row has 4 cells"),
        ("a,b,label\n1,2,0\n3,4,1\n", "2 columns besides its label"),
        ("label,a,b,c\n0,1,2,\n1,3,4,\n", "Column 4 is empty"),
        ("1,2\n3,4\n", "2 columns, and the model needs 3"),
    ],
)
def test_a_csv_that_cannot_be_read_for_sure(csv, text, message):
    with pytest.raises(InputError, match=message):
        csv(text)


def test_names_decide_where_the_model_has_them(csv):
    table = csv("C,age,kind,b,A\n1234.5,7,0,-1.25,0.5\n", names="abc", label_column="kind")
    assert (table.inputs.tolist(), table.names) == (INPUTS[:1], ("a", "b", "c"))
    assert str(table.columns) == "Inputs, by name: A, b, C. Label: kind. Ignored: age."
    with pytest.raises(InputError, match=r"input 'height'.*If 'heigth' is meant"):
        csv("heigth,b,c\n1,2,3\n", names=("height", "b", "c"))
    with pytest.raises(InputError, match="one column for the input 'a'"):
        csv("a,b,c,a\n1,2,3,4\n", names="abc")


def test_labels_are_the_models_own(csv):
    assert csv(HEADER + "1,2,3,1\n1,2,3,3.0\n", classes=(1, 2, 3)).labels.tolist() == [0, 2]
    pets = csv("a,pet,b,c\n1,Dog,2,3\n1,cat,2,3\n", classes=("cat", "dog"))
    assert (pets.labels.tolist(), pets.columns.label) == ([1, 0], "pet")
    with pytest.raises(InputError, match="'0' is not one of the model's: cat, dog"):
        csv(HEADER + "1,2,3,0\n", classes=("cat", "dog"))


@pytest.mark.parametrize("order", [["u", "v", "price"], ["price", "u", "v"]])
def test_a_regressors_target_is_the_end_that_it_predicts(order):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["u", "v"])
    frame["price"] = 3 * frame.u - frame.v + 0.1
    schema = Schema((2,), predict=lambda x: x @ [[3], [-1]])
    assert read_table(frame[order], schema).names == ("u", "v")
    with pytest.raises(InputError, match="could be the label"):
        read_table(frame[order].assign(price=7.5), schema)


def test_a_gap_in_a_regressors_table_is_reported_as_such():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["u", "v"])
    frame["price"], frame.loc[4, "u"] = 3 * frame.u - frame.v, np.nan
    with pytest.raises(InputError, match="sample 4: Column 1 has 'nan'"):
        read_table(frame, Schema((2,), predict=lambda x: x @ [[3], [-1]]))


@pytest.mark.parametrize("classifies", [False, True])
def test_columns_in_another_order_show_by_their_scale(classifies):
    values = np.random.default_rng(0).normal(size=(40, 3)) * [1000, 1, 0.01]
    frame, weights = pd.DataFrame(values, columns=["u", "v", "w"]), np.array([0.001, 1, 100])
    frame["target"] = (values @ weights > 0).astype(int) if classifies else values @ weights
    outputs = [-weights, weights] if classifies else [weights]
    schema = Schema.of(network_of((outputs, [0] * len(outputs))))
    assert read_table(frame, schema).names == ("u", "v", "w")
    with pytest.raises(InputError, match=r"another order .* 'u' is far off"):
        read_table(frame[["v", "w", "u", "target"]].assign(u=-frame.u), schema)


def test_a_data_frame_is_read_as_its_file_is():
    frame = pd.DataFrame({"c": [3.0, 6], "pet": ["dog", "cat"], "a": [1, 4], "b": ["S", "L"]})
    schema = Schema((3,), "abc", ("cat", "dog"), {1: ("L", "S")})
    table = read_table(frame, schema)
    assert (table.inputs.tolist(), table.labels.tolist()) == ([[1, 1, 3], [4, 0, 6]], [1, 0])
    assert read_table(frame.iloc[1], schema).inputs.tolist() == [[4, 0, 6]]
    with pytest.raises(InputError, match="sample 1: Column 1 has 'nan'"):
        read_table(frame.assign(c=[3, None]), schema)


def test_few_whole_values_in_many_rows_are_categories():
    rows = np.column_stack([np.arange(40) % 2 + 1, np.arange(40), np.arange(40) % 2 / 2])
    assert Table(rows).categories() == {0: (1, 2)}
    assert Table(rows[:2]).categories() == {}


def test_a_folder_of_images_by_class(tmp_path):
    from PIL import Image

    pixels = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
    for name in ("dog/a.png", "dog/b.PNG", "cat/c.bmp", "cat/._c.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / name)
    table = read_table(tmp_path, Schema((1, 3, 4, 5), classes=range(2)))
    assert (table.labels.tolist(), table.files) == (
        [0, 1, 1],
        ("cat/c.bmp", "dog/a.png", "dog/b.PNG"),
    )
    assert np.array_equal(table.inputs[0], pixels.transpose(2, 0, 1).ravel())
    assert read_table(tmp_path, Schema((60,), classes=("dog", "cat"))).labels.tolist() == [1, 0, 0]
    with pytest.raises(InputError, match="one for every class"):
        read_table(tmp_path, Schema((60,), classes=range(3)))
    with pytest.raises(InputError, match="5 x 4 pixels"):
        read_table(tmp_path, Schema((64,), classes=range(2)))


def test_the_label_column_can_be_named(csv):
    for choice, labels in (("first", [1, 0]), ("last", [0, 2]), ("1", [1, 0]), ("s", [0, 2])):
        assert csv("p,q,r,s\n1,5,5,0\n0,5,5,2\n", label_column=choice).labels.tolist() == labels


def test_labels_are_optional_and_names_are_kept(csv):
    table = csv("x,y,z\n0.1,2,3\n")
    assert (table.labels, table.names) == (None, ("x", "y", "z"))
    assert table.exact_row(0) == [Fraction(1, 10), 2, 3]
    assert csv("a,b,c,target\n1,2,3,0.7\n", labelled=False).inputs.tolist() == [[1, 2, 3]]


def test_one_sample_as_a_column_or_an_image(csv):
    assert csv("5\n2\n3\n").inputs.tolist() == [[5, 2, 3]]
    assert csv("5,2\n3,4\n", shape=4).inputs.tolist() == [[5, 2, 3, 4]]


def test_the_numbered_header_of_pandas_is_not_a_sample(csv):
    assert len(csv(",".join(map(str, range(9))) + "\n" + "0.5," * 8 + "1\n", shape=8).inputs) == 1


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": INPUTS, "y": LABELS},
        {"arr_0": INPUTS, "arr_1": LABELS},
        {"images": INPUTS, "labels": np.eye(3)[LABELS]},
        {"X": np.float32(INPUTS)[:, None], "Labels": np.array(LABELS)[:, None], "notes": ["a"]},
        {"x_train": np.ones((2, 3)), "y_train": [1, 1], "x_test": INPUTS, "y_test": LABELS},
        {"table": np.column_stack([INPUTS, LABELS])},
    ],
)
def test_archives(tmp_path, arrays):
    np.savez_compressed(path := tmp_path / "data.npz", **arrays)
    table = read_table(path, THREE)
    assert (table.inputs.tolist(), table.labels.tolist()) == (INPUTS, LABELS)


def test_images_are_turned_to_the_models_layout(tmp_path):
    images = np.arange(120, dtype=np.uint8).reshape(2, 4, 5, 3)
    np.save(path := tmp_path / "images.npy", images)
    assert np.array_equal(
        read_table(path, Schema((1, 3, 4, 5))).inputs, images.transpose(0, 3, 1, 2).reshape(2, 60)
    )
    assert np.array_equal(read_table(path, Schema((1, 4, 5, 3))).inputs, images.reshape(2, 60))
    with pytest.raises(InputError, match="shape"):
        read_table(path, Schema((1, 3, 5, 4)))
    np.save(path, images[0])
    assert np.array_equal(
        read_table(path, Schema((1, 3, 4, 5))).inputs[0], images[0].transpose(2, 0, 1).ravel()
    )


def test_labels_in_a_file_of_their_own(tmp_path):
    def read_labels(path):
        return add_labels(Table(np.array(INPUTS)), path, THREE).labels

    np.save(tmp_path / "y.npy", LABELS)
    assert read_labels(tmp_path / "y.npy").tolist() == LABELS
    path = tmp_path / "y.csv"
    for text in ("label\n0\n2\n", ",label\n0,0\n1,2\n", "0,2\n", "0\n0\n2\n", "1,0,0\n0,0,1\n"):
        path.write_text(text)
        assert read_labels(path).tolist() == LABELS
    path.write_text("1,0\n0,1\n")
    with pytest.raises(InputError, match="an entry for each output"):
        read_labels(path)


def test_the_numbers_of_the_rows_are_not_labels(csv, tmp_path):
    assert csv("sample,a,b,c\n0,0.5,1,1\n1,0.5,1,1\n").labels is None
    np.savez(path := tmp_path / "data.npz", x=INPUTS, ids=[0, 1])
    assert read_table(path, THREE).labels is None


def test_arrays_that_are_refused(tmp_path):
    def saved(array, save=np.save):
        save(buffer := io.BytesIO(), array)
        return buffer.getvalue()

    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    for content, message in [
        (saved(np.array([{}, {}])), "pickled"),
        (saved([[1, np.nan, 3]]), r"NaN or infinity at index \[0, 1\]"),
        (saved(INPUTS)[:-5], "not a whole"),
        (saved(INPUTS, np.savez)[:-5], "not a whole"),
        (saved(header, np.lib.format.write_array_header_1_0), "limit"),
        (b"1,2,3", "not a whole"),
    ]:
        (path := tmp_path / "data.npy").write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_table(path, THREE)
