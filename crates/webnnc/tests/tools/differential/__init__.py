"""Random models with onnxruntime's outputs. `net` builds one, and each other module has a family's recipes."""
