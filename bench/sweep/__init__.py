"""Times every operator alone beside onnxruntime's, and checks its outputs in the same run."""
