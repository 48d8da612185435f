import numpy
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model(
    '<ir_version: 8, opset_import: ["": 17]> net (float[4] x) => (float[4] y) { y = Relu(x) }'
)
session = onnxruntime.InferenceSession(model.SerializeToString())
print(session.run(None, {"x": numpy.ones(4, numpy.float32)}))
