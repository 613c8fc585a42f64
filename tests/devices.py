"""What other runtimes make of an exported file, and the rules that those on devices document."""

import sys

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

RKNN_OPERATORS = {
    *('Add', 'Concat', 'Conv', 'Div', 'Exp', 'LeakyRelu', 'MaxPool', 'Mul', 'Pad', 'Relu', 'Reshape', 'Resize'),
    *('Sigmoid', 'Slice', 'Split', 'Sub', 'Transpose', 'QuantizeLinear', 'DequantizeLinear'),
}


def assert_same_in_other_runtimes(path, batch):
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    expected = session.run(None, dict(image=batch))
    net = cv2.dnn.readNetFromONNX(path)
    net.setInput(batch)
    for theirs, ours in zip(net.forward(names), expected, strict=True):
        np.testing.assert_allclose(theirs, ours, rtol=1e-3, atol=1e-3)
    sys.modules['openvino.tools.ovc'] = None  # Importing this converter would send usage statistics.
    openvino = pytest.importorskip('openvino')
    results = openvino.Core().compile_model(path, 'CPU', dict(INFERENCE_PRECISION_HINT='f32'))(batch)
    for name, ours in zip(names, expected):
        np.testing.assert_allclose(results[name], ours, rtol=1e-3, atol=1e-3)


def assert_fits_devices(path, is_raw):
    model = onnx.load(path)
    onnx.checker.check_model(model)
    nodes = model.graph.node
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    constants |= {n.output[0]: numpy_helper.to_array(n.attribute[0].t) for n in nodes if n.op_type == 'Constant'}
    assert {each.domain for each in nodes} == {''}
    for node in nodes:
        if node.op_type == 'TopK':
            assert 0 < constants[node.input[1]] <= 3840
        if node.op_type.endswith('uantizeLinear') and is_raw:
            assert not constants[node.input[2]].any()
            assert constants[node.input[2]].dtype in (np.int8, np.int32)
    if is_raw:
        assert {node.op_type for node in nodes} <= RKNN_OPERATORS
        for value in (*model.graph.input, *model.graph.output):
            assert value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
            assert all(side.dim_value > 0 for side in value.type.tensor_type.shape.dim)
    else:
        assert [node.op_type for node in nodes if 'image' in node.input] == ['Cast']
