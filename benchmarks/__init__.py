"""Timings beside NumPy, OpenCV, PyTorch, ONNX Runtime and XNNPACK. Run the modules with `python -m`."""
