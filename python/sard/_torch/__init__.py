"""The backend of `torch.compile(model, backend="sard")`. PyTorch finds it by an entry point.

Dynamo hands `backend` a graph, and AOTAutograd turns that into ATen operators that change nothing
in place. `partition` cuts it into parts, `export` writes each as ONNX, `part` runs one, and
`weights` chooses the loaded form that suits the weights of each call.
"""
