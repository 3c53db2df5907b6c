"""Opens a model that shares the cores with others."""

from pathlib import Path
from typing import Any

from duplex.runtime.lanes import model_threads


def open_session(file: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = model_threads()
    options.enable_cpu_mem_arena = False  # it would keep the longest clause's memory for good
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to the next model
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
