"""Writes the Flask example's classifier into repository/net as ONNX. It needs onnx and pillow."""

import runpy
from pathlib import Path

import numpy as np
import onnx

HERE = Path(__file__).parent
APP = HERE.parent / "flask/app"
SHAPES = runpy.run_path(str(APP / "shapes.py"))
side, labels = SHAPES["SIDE"], SHAPES["LABELS"]

# An old opset and IR version, so that every Triton image's ONNX Runtime loads it.
model = onnx.parser.parse_model(f"""
    <ir_version: 8, opset_import: ["" : 17]>
    net (float[batch, {side}, {side}, 1] pixels) => (float[batch, {len(labels)}] scores) {{
        rows = Flatten(pixels)
        sums = Gemm(rows, w1, b1)
        hidden = Relu(sums)
        logits = Gemm(hidden, w2, b2)
        scores = Softmax(logits)
    }}
""")
weights = np.load(APP / "weights.npz")
model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
onnx.checker.check_model(model, full_check=True)
onnx.save(model, HERE / "repository/net/1/model.onnx")
(HERE / "repository/net/labels.txt").write_text("".join(f"{label}\n" for label in labels))
