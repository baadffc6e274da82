"""Writes the example networks, properties and data: `python examples/train.py`.

The digits are the UCI "Optical Recognition of Handwritten Digits" set by E. Alpaydin and
C. Kaynak (CC BY 4.0), as scikit-learn ships it: 8x8 pixels, here scaled from 0..16 to 0..1.
"""

from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from flowcert_engine.arrays import Floats, Indices

HERE = Path(__file__).parent
SAMPLES_KEPT = 50


def save_network(name: str, layers: Sequence[tuple[Floats, Floats]]) -> None:
    """Dense layers, with weights as outputs by inputs and a ReLU between each two."""
    nodes, weights, value = [], [], "X"
    for number, (matrix, bias) in enumerate(layers, 1):
        dense, relu, last = f"dense{number}", f"relu{number}", number == len(layers)
        weights.append(numpy_helper.from_array(matrix.astype(np.float32), f"{dense}.weight"))
        weights.append(numpy_helper.from_array(bias.astype(np.float32), f"{dense}.bias"))
        inputs = [value, f"{dense}.weight", f"{dense}.bias"]
        nodes.append(helper.make_node("Gemm", inputs, ["Y" if last else dense], dense, transB=1))
        if not last:
            nodes.append(helper.make_node("Relu", [dense], [relu], relu))
            value = relu
    graph = helper.make_graph(
        nodes,
        name,
        [helper.make_tensor_value_info("X", TensorProto.FLOAT, [1, layers[0][0].shape[1]])],
        [helper.make_tensor_value_info("Y", TensorProto.FLOAT, [1, len(layers[-1][1])])],
        weights,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, HERE / "nets" / f"{name}.onnx")


def save_robustness(name: str, image: Floats, label: int, epsilon: Decimal) -> None:
    lines = [
        f"; Every image within {epsilon} of data/seven.csv, pixel by pixel, is read as a {label}.",
        "; The asserts describe what must not happen: another digit scores at least as high.",
        *(f"(declare-const X_{i} Real)" for i in range(len(image))),
        *(f"(declare-const Y_{j} Real)" for j in range(10)),
    ]
    for i, pixel in enumerate(map(Decimal, image)):
        lines.append(f"(assert (>= X_{i} {max(pixel - epsilon, Decimal(0))}))")
        lines.append(f"(assert (<= X_{i} {min(pixel + epsilon, Decimal(1))}))")
    rivals = [f"    (and (>= Y_{j} Y_{label}))" for j in range(10) if j != label]
    lines += ["(assert (or", *rivals, "))"]
    (HERE / "specs" / f"{name}.vnnlib").write_text("\n".join(lines) + "\n")


def save_samples(images: Floats, labels: Indices) -> None:
    header = ",".join(["label", *(f"pixel{i}" for i in range(images.shape[1]))])
    table = np.column_stack([labels, images])
    np.savetxt(HERE / "data" / "digits.csv", table, "%g", ",", header=header, comments="")


def main() -> None:
    images, labels = load_digits(return_X_y=True)
    train, test, train_labels, test_labels = train_test_split(images / 16, labels, random_state=0)
    classifier = MLPClassifier((32, 32), alpha=0.05, max_iter=1000, random_state=0)
    classifier.fit(train, train_labels)
    print(f"Accuracy on {len(test)} held-out images: {classifier.score(test, test_labels):.1%}")
    matrices = [matrix.T for matrix in classifier.coefs_]
    save_network("digits", list(zip(matrices, classifier.intercepts_, strict=True)))
    save_samples(test[:SAMPLES_KEPT], test_labels[:SAMPLES_KEPT])
    seven = test[test_labels == 7][0]
    np.savetxt(HERE / "data" / "seven.csv", seven[None], "%g", ",")
    save_robustness("seven", seven, 7, Decimal("0.05"))
    save_robustness("seven_hard", seven, 7, Decimal("0.1"))
    save_robustness("seven_wide", seven, 7, Decimal("0.15"))
    # The network of the DeepTBFV paper's case study.
    hidden, output = np.array([[-1, 2], [2, -1], [1, 1]]), np.array([[1, -1, 1], [1, 2, 0.5]])
    save_network("tiny", [(hidden, np.zeros(3)), (output, np.zeros(2))])


if __name__ == "__main__":
    main()
