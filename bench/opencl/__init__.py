"""plait on an OpenCL device: networks against onnxruntime on the CPU, and SGEMM against CLBlast."""
