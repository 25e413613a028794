"""Checks models in full and runs them in onnxruntime: run_onnx.py DIR...

Each folder has model.onnx and input_N.pb, and gets output_N.pb.
"""

import sys
from pathlib import Path

import onnx
import onnxruntime
from onnx import numpy_helper


def run(folder: Path) -> None:
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    inputs = (onnx.load_tensor(file) for file in folder.glob("input_*.pb"))
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    results = session.run(None, {tensor.name: numpy_helper.to_array(tensor) for tensor in inputs})
    for index, (output, result) in enumerate(zip(session.get_outputs(), results, strict=True)):
        onnx.save_tensor(numpy_helper.from_array(result, output.name), folder / f"output_{index}.pb")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        run(Path(argument))
