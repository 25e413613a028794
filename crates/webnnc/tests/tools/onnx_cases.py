"""Saves ONNX's own operator tests as folders: onnx_cases.py DIR.

DIR/current has them as they are. DIR/older has them at each earlier opset that still accepts them,
with onnxruntime's outputs.
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

Tensors = dict[str, np.ndarray]

# ONNX's tests feed these at run time, where a WebNN graph needs them to be built. By formal name.
STRUCTURAL = {
    "K", "M", "axes", "axis", "block_shape", "count", "delta", "depth", "dft_length", "ends", "frame_length",
    "frame_step", "image_shape", "k", "limit", "lower_edge_hertz", "num_mel_bins", "output_shape", "pads",
    "ratio", "repeats", "roi", "sample_rate", "scales", "shape", "size", "sizes", "split", "start", "starts",
    "steps", "training_mode", "upper_edge_hertz",
}  # fmt: skip
STRUCTURAL_BY_OPERATOR = {("ConstantOfShape", "input"), ("Loop", "cond")}
OLDEST_RUNNABLE_OPSET = 7


def opset_of(model: onnx.ModelProto) -> onnx.OperatorSetIdProto:
    return next(opset for opset in model.opset_import if opset.domain == "")


def structural_inputs(model: onnx.ModelProto) -> set[str]:
    return {
        name
        for node in model.graph.node
        for name, formal in zip(
            node.input, onnx.defs.get_schema(node.op_type, opset_of(model).version).inputs, strict=False
        )
        if formal.name in STRUCTURAL or (node.op_type, formal.name) in STRUCTURAL_BY_OPERATOR
    }


def named(infos: list[onnx.ValueInfoProto], values: list[object]) -> Tensors | None:
    """The values by name, if JavaScript has a typed array for each."""
    if not all(info.type.HasField("tensor_type") for info in infos):
        return None
    arrays = [
        numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else np.asarray(each) for each in values
    ]
    is_plain = all(array.dtype.kind in "biuf" and array.dtype.isbuiltin == 1 for array in arrays)
    return {info.name: array for info, array in zip(infos, arrays, strict=True)} if is_plain else None


def freeze(model: onnx.ModelProto, inputs: Tensors) -> None:
    for name in sorted(structural_inputs(model) & inputs.keys()):
        model.graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
        # From this version on, an initializer that is an input too is only its default.
        if model.ir_version >= 4:
            model.graph.input.remove(next(info for info in model.graph.input if info.name == name))


def save(folder: Path, model: onnx.ModelProto, inputs: Tensors, outputs: Tensors, number: int = 0) -> None:
    data = folder / f"test_data_set_{number}"
    data.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    for side, tensors in {"input": inputs, "output": outputs}.items():
        for index, name in enumerate(tensors):
            onnx.save_tensor(numpy_helper.from_array(tensors[name], name), data / f"{side}_{index}.pb")


def onnxruntime_outputs(model: onnx.ModelProto, inputs: Tensors) -> Tensors | None:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    try:
        onnx.checker.check_model(model)
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return dict(zip((output.name for output in model.graph.output), session.run(None, inputs), strict=True))
    except Exception:  # Each way of not supporting a model has its own exception class.
        return None


def agree(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and np.allclose(a, b, 1e-3, 1e-5, equal_nan=True)


def older_forms(model: onnx.ModelProto, inputs: Tensors, expected: Tensors) -> Iterator[tuple[int, Tensors]]:
    """Relabels the model, yielding each opset at which its operator was last different."""
    opset = opset_of(model)
    trusted = onnxruntime_outputs(model, inputs)
    if len(model.graph.node) != 1 or trusted is None:
        return
    if not all(agree(trusted[name], value) for name, value in expected.items()):
        return
    operator = model.graph.node[0].op_type
    while (version := onnx.defs.get_schema(operator, opset.version).since_version - 1) >= OLDEST_RUNNABLE_OPSET:
        opset.version = version
        outputs = onnxruntime_outputs(model, inputs)
        if outputs is None:
            return
        yield version, outputs


def main(root: Path) -> None:
    warnings.simplefilter("ignore")
    for test in collect_testcases(None):
        model, name = test.model, test.name.removeprefix("test_")
        if model is None or not test.data_sets or "_expanded" in name or any(node.domain for node in model.graph.node):
            continue
        given, wanted = test.data_sets[0]
        inputs, outputs = named(list(model.graph.input), list(given)), named(list(model.graph.output), list(wanted))
        if inputs is None or outputs is None:
            continue
        freeze(model, inputs)
        save(root / "current" / name, model, inputs, outputs)
        for version, older in older_forms(model, inputs, outputs):
            save(root / "older" / f"{name}@{version}", model, inputs, older)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
