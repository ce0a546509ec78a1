"""Writes the models of sard.datasets. It needs onnx and scikit-learn."""

from pathlib import Path

import onnx
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

FOLDER = Path(__file__).resolve().parents[1] / "python/sard/datasets"
HEADER = '<ir_version: 8, opset_import: ["": 13, "ai.onnx.ml": 1], producer_name: "Sard">'


def iris_classifier() -> str:
    """A logistic regression on the length and width of the sepals."""
    features, labels = load_iris(return_X_y=True)
    fitted = LogisticRegression().fit(features[:, :2], labels)
    return f"""iris (float[3, 2] float_input)
            => (int64[3] label, seq(map(int64, float[])) probabilities) {{
        label, scores = ai.onnx.ml.LinearClassifier<
            classlabels_ints = [0, 1, 2],
            coefficients = {fitted.coef_.ravel().round(4).tolist()},
            intercepts = {fitted.intercept_.round(4).tolist()},
            post_transform = "SOFTMAX">(float_input)
        probabilities = ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1, 2]>(scores)
    }}"""


def main() -> None:
    graphs = {
        "mul_1": """mul (float[3, 2] X) => (float[3, 2] Y) <float[3, 2] W = {1, 2, 3, 4, 5, 6}> {
            Y = Mul(X, W)
        }""",
        "sigmoid": "sigmoid (float[3, 4, 5] x) => (float[3, 4, 5] y) { y = Sigmoid(x) }",
        "logreg_iris": iris_classifier(),
    }
    for name, text in graphs.items():
        onnx.save(onnx.parser.parse_model(HEADER + text), FOLDER / f"{name}.onnx")


if __name__ == "__main__":
    main()
