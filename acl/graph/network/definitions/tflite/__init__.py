"""What each TFLite operator means, in the primitives that ONNX's have. Importing a module registers its operators."""
