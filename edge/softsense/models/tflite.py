"""The TFLite interpreter, from whichever runtime is installed."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from softsense.errors import InputError


def open_interpreter(content: bytes) -> Any:
    if find_spec("ai_edge_litert"):
        runtime = "ai_edge_litert"
    elif not find_spec("tflite_runtime"):
        raise InputError(
            'it needs a TFLite runtime. In the softsense folder, run: pip install ".[lstm]" '
            '(on a 32-bit board, ".[tflite]")'
        )
    elif int(np.__version__.split(".")[0]) >= 2:  # it would import, and then fail obscurely
        raise InputError(
            f'tflite-runtime cannot work with numpy {np.__version__}. Run: pip install "numpy<2", '
            'or in the softsense folder: pip install ".[lstm]"'
        )
    else:
        runtime = "tflite_runtime"
    interpreter = import_module(f"{runtime}.interpreter").Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    return interpreter
