"""Saves cases for the domain ai.onnx.ml, with onnxruntime's outputs: ml_cases.py DIR."""

import sys
from collections import defaultdict
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx_cases import save

RANDOM = np.random.default_rng(0)
SAMPLES, FEATURES = 23, 4
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
Attributes = dict[str, Any]


def floats(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape).astype(np.float32)


def listed(count: int) -> list[float]:
    return [float(each) for each in floats(count)]


def whole_samples() -> np.ndarray:
    """Few distinct values, so that they meet the thresholds, and some that are missing."""
    return RANDOM.choice(np.array([-2, -1, 0, 1, 2, np.nan], np.float32), (SAMPLES, FEATURES))


def case(
    name: str,
    operator: str,
    *inputs: np.ndarray,
    opset: int = 3,
    judged_with: Attributes | None = None,
    **attributes: Any,
) -> None:
    """`judged_with` changes attributes for onnxruntime alone, where it misreads them."""
    fed = {f"x{index}": each for index, each in enumerate(inputs)}
    outputs = ["label", "scores"] if operator.endswith("Classifier") else ["y"]
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), ["n" if size == SAMPLES else size for size in x.shape]
        )
        for name, x in fed.items()
    ]
    results = [helper.make_empty_tensor_value_info(each) for each in outputs]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", opset)]

    def model(given: Attributes) -> onnx.ModelProto:
        node = helper.make_node(operator, list(fed), outputs, domain="ai.onnx.ml", **given)
        graph = helper.make_graph([node], name, declared, results)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    session = onnxruntime.InferenceSession(model(attributes | (judged_with or {})).SerializeToString())
    save(Path(sys.argv[1]) / name, model(attributes), fed, dict(zip(outputs, session.run(None, fed), strict=True)))


def linear() -> None:
    x = floats(SAMPLES, FEATURES)
    for transform in TRANSFORMS:
        for rows, labels in [(1, [5, 7]), (3, [4, 2, 9])]:
            model: Attributes = {"coefficients": listed(rows * FEATURES), "intercepts": listed(rows)}
            name = f"linear_{rows}_{transform}"
            case(name, "LinearClassifier", x, classlabels_ints=labels, post_transform=transform, **model)
    case(
        "linear_probit",
        "LinearRegressor",
        RANDOM.random((SAMPLES, 1), np.float32),
        coefficients=[1.0, 0.5],
        targets=2,
        post_transform="PROBIT",
    )
    case("linear_vector", "LinearRegressor", x[0], coefficients=listed(FEATURES), intercepts=[0.5])


def machines() -> None:
    x = floats(SAMPLES, FEATURES)
    forms = [("LINEAR", [3, 2], "NONE"), ("POLY", [2, 2], "LOGISTIC"), ("SIGMOID", [1, 3, 2], "SOFTMAX")]
    for kind, counts, transform in [*forms, ("RBF", [2, 1, 3, 2], "NONE")]:
        vectors, classes = sum(counts), len(counts)
        pairs = classes * (classes - 1) // 2
        kernel: Attributes = {"kernel_type": kind, "kernel_params": [0.3, 0.5, 3.0]}
        kernel["support_vectors"] = listed(vectors * FEATURES)
        model = kernel | {"vectors_per_class": counts, "classlabels_ints": range(3, 3 + classes), "rho": listed(pairs)}
        model["coefficients"] = listed(vectors * (classes - 1))
        case(f"svc_{kind}", "SVMClassifier", x, post_transform=transform, **model)
        if kind in ("LINEAR", "RBF"):
            case(f"svc_{kind}_calibrated", "SVMClassifier", x, prob_a=listed(pairs), prob_b=listed(pairs), **model)
        model = kernel | {"n_supports": vectors, "coefficients": listed(vectors), "rho": [0.1]}
        case(f"svr_{kind}", "SVMRegressor", x, one_class=kind == "SIGMOID", **model)

    # Samples near vectors that are far apart, where a difference of squares would cancel.
    far = floats(SAMPLES, FEATURES) * 1000
    model = {"support_vectors": far.ravel().tolist(), "n_supports": SAMPLES, "coefficients": listed(SAMPLES)}
    case("svr_far", "SVMRegressor", far + x, kernel_type="RBF", kernel_params=[0.3, 0.0, 0.0], rho=[0.0], **model)
    plain: Attributes = {"kernel_params": [0.0] * 3, "rho": [0.2]}
    case("svr_plain", "SVMRegressor", x, coefficients=listed(FEATURES), **plain)
    for labels in ([5, 7], [4, 2, 9]):
        weights = listed(len(labels) * FEATURES)
        case(f"svc_plain_{len(labels)}", "SVMClassifier", x, classlabels_ints=labels, coefficients=weights, **plain)


def forest(prefix: str, votes: list[list[int]], modes: list[str], depth: int = 3, low: float = -1) -> Attributes:
    """Uneven trees, whose leaves vote for each list of targets in turn."""
    columns: Attributes = defaultdict(list)
    turns = cycle(votes)

    def grow(tree: int, levels: int) -> None:
        row, number = len(columns["nodes_treeids"]), columns["nodes_treeids"].count(tree)
        mode = RANDOM.choice(modes) if levels else "LEAF"
        fields = {"treeids": tree, "nodeids": number, "modes": str(mode), "featureids": RANDOM.integers(FEATURES)}
        fields |= {"values": float(RANDOM.integers(-1, 2)), "missing_value_tracks_true": RANDOM.integers(2)}
        for field, value in (fields | {"truenodeids": 0, "falsenodeids": 0}).items():
            columns[f"nodes_{field}"].append(value)
        if levels:
            for side, rest in [("true", levels - 1), ("false", int(RANDOM.integers(min(levels, 3))))]:
                columns[f"nodes_{side}nodeids"][row] = columns["nodes_treeids"].count(tree)
                grow(tree, rest)
            return
        for target in next(turns):
            vote = {"treeids": tree, "nodeids": number, "ids": target, "weights": RANDOM.uniform(low, 0.4)}
            for field, value in vote.items():
                columns[f"{prefix}_{field}"].append(value)

    for tree, levels in enumerate([depth, min(depth, 2), 0]):
        grow(tree, levels)
    return dict(columns)


def trees() -> None:
    x = whole_samples()
    for index, merge in enumerate(["SUM", "AVERAGE", "MIN", "MAX"]):
        model = forest("target", [[0], [2, 0, 2], [1], []], MODES, depth=3 + 3 * index)
        case(f"trees_{merge}", "TreeEnsembleRegressor", x, n_targets=4, aggregate_function=merge, **model)
    model = forest("target", [[0, 1]], MODES) | {"base_values": listed(2), "post_transform": "LOGISTIC"}
    case("trees_base", "TreeEnsembleRegressor", x, n_targets=2, aggregate_function="AVERAGE", **model)
    integers = RANDOM.integers(-2, 3, (SAMPLES, FEATURES)).astype(np.float64)
    case("trees_double", "TreeEnsembleRegressor", integers, n_targets=1, **forest("target", [[0]], MODES[:1]))
    case("trees_stumps", "TreeEnsembleRegressor", x, n_targets=1, **forest("target", [[0]], MODES[1:2], depth=0))

    def classify(name: str, labels: list[int], votes: list[list[int]], base: int, low: float, transform: str) -> None:
        model = forest("class", votes, MODES[:2], low=low) | {"base_values": listed(base) or None}
        case(name, "TreeEnsembleClassifier", x, classlabels_int64s=labels, post_transform=transform, **model)

    for base, transform in zip([3, 0, 3, 0], TRANSFORMS, strict=True):
        votes = [[0, 1, 2]] if transform == "NONE" else [[0], [2], [1]]
        classify(f"classes_{transform}", [4, 2, 9], votes, base, -1, transform)
    for index, votes in enumerate([[[0]], [[1]], [[0, 1]]]):
        for base, low, transform in [(0, 0, "NONE"), (1, -0.4, "LOGISTIC"), (2, -0.4, "NONE")]:
            classify(f"binary_{index}_{base}", [5, 7], votes, base, low, transform)
    classify("binary_margin", [5, 7], [[0]], 0, -0.4, "NONE")
    classify("binary_positive_logistic", [5, 7], [[0]], 0, 0, "LOGISTIC")
    classify("binary_either", [5, 7], [[0], [1]], 0, 0, "NONE")

    def tensor(values: list[float], dtype: type = np.float32) -> Any:
        return numpy_helper.from_array(np.array(values, dtype))

    model = {"tree_roots": [0, 3], "nodes_modes": tensor([6, 3, 6, 5], np.uint8), "nodes_featureids": [0, 1, 2, 3]}
    model |= {"nodes_splits": tensor([0, 1, 0, -1]), "membership_values": tensor([2, -2, 0, np.nan, 1, np.nan])}
    model |= {"nodes_truenodeids": [1, 0, 2, 4], "nodes_trueleafs": [0, 1, 1, 1]}
    model |= {"nodes_falsenodeids": [2, 1, 3, 5], "nodes_falseleafs": [0, 1, 1, 1]}
    model |= {"leaf_targetids": [0, 1, 1, 0, 0, 1], "leaf_weights": tensor(listed(6)), "n_targets": 2}
    # onnxruntime swaps the specification's numbers for SOFTMAX and LOGISTIC.
    for number, misread in enumerate([0, 2, 1, 3]):
        model |= {"aggregate_function": number, "post_transform": number}
        model["nodes_missing_value_tracks_true"] = [number % 2] * 4
        case(f"ensemble_{number}", "TreeEnsemble", x, opset=5, judged_with={"post_transform": misread}, **model)


def preprocessors() -> None:
    x, gaps, integers = floats(SAMPLES, FEATURES), whole_samples(), RANDOM.integers(-2, 3, (SAMPLES, FEATURES))
    case("extract", "ArrayFeatureExtractor", x, np.array([[3], [0]]))
    case("extract_vector", "ArrayFeatureExtractor", integers[0], np.array([3, 1, 1]))
    case("binarize", "Binarizer", x, threshold=0.3)
    case("join", "FeatureVectorizer", x, x, x, inputdimensions=[2, 5, 4])
    case("impute_nan", "Imputer", gaps, replaced_value_float=np.nan, imputed_value_floats=listed(FEATURES))
    case("impute_float", "Imputer", gaps, replaced_value_float=-1.0, imputed_value_floats=[9.0])
    case("impute_int", "Imputer", integers, replaced_value_int64=2, imputed_value_int64s=[5, 6, 7, 8])
    case("encode_ints", "LabelEncoder", integers, keys_int64s=[2, -1, 2], values_floats=listed(3), default_float=7.0)
    for opset in (2, 4):
        case(f"encode_{opset}", "LabelEncoder", gaps, opset=opset, keys_floats=[1.0, np.nan], values_int64s=[3, 4])
    case("one_hot", "OneHotEncoder", integers, cats_int64s=[2, 0, -1])
    case("one_hot_floats", "OneHotEncoder", x, cats_int64s=[1, 0, -1])
    for norm in ("MAX", "L1", "L2"):
        case(f"normalize_{norm}", "Normalizer", x * (x[:, :1] > -1), norm=norm)
    case("scale", "Scaler", integers, offset=listed(FEATURES), scale=listed(FEATURES))
    case("scale_alike", "Scaler", x, offset=[1.0], scale=[0.5])


if __name__ == "__main__":
    for family in (linear, machines, trees, preprocessors):
        family()
