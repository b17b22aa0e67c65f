"""Runs node/model.onnx on one provider and compares its outputs with the stored ones.

Usage: python repro.py [cpu]. The exit status is 1 if the fault shows, and 2 if it cannot run.
"""
# epdiff: start

import numpy as np
import onnxruntime as ort


def load(tensor):
    """A TensorProto's raw data is its last field."""
    kind = tensor["type"]
    dtype = bool if kind == "Bool" else f"{kind[0].lower()}{int(kind[1:]) // 8}"
    with open(tensor["file"], "rb") as file:
        data = file.read()
    return np.frombuffer(data[len(data) - tensor["bytes"] :], dtype).reshape(tensor["shape"])


provider, options = ("CPUExecutionProvider", {}) if sys.argv[1:] == ["cpu"] else (about["provider"], about["options"])
settings = ort.SessionOptions()
settings.graph_optimization_level = getattr(ort.GraphOptimizationLevel, about["optimization"])
settings.intra_op_num_threads, settings.enable_mem_pattern = about["threads"], about["memory_pattern"]
for key, value in about["session"].items():
    settings.add_session_config_entry(key, value)
built_in = provider in ort.get_available_providers() or not about["plugin"]
if not built_in:
    ort.register_execution_provider_library("plugin", importlib.import_module(about["plugin"]).get_library_path())
    devices = [device for device in ort.get_ep_devices() if device.ep_name == provider]
    settings.add_provider_for_devices([devices[about["device"]]], options)
session = ort.InferenceSession("node/model.onnx", settings, providers=[(provider, options)] if built_in else None, enable_fallback=False)
if provider not in session.get_providers():
    print(provider, "is not available\nCANNOT RUN")
    sys.exit(2)

print("onnxruntime", ort.__version__, provider)
results = session.run([output["name"] for output in about["outputs"]], {tensor["name"]: load(tensor) for tensor in about["inputs"]})
shows = False
for output, observed in zip(about["outputs"], results):
    expected, observed = load(output).astype(np.float64), np.asarray(observed, np.float64)
    wrong = ~np.isclose(observed, expected, **output["tolerance"], equal_nan=True)
    print(f"{output['name']}: {wrong.sum()} of {wrong.size} values are wrong, with a tolerance of {output['tolerance']['rtol']:.0e}")
    for index in map(tuple, np.argwhere(wrong)[:3].tolist()):
        print(f"  at {index}: {observed[index]:.6g}, not {expected[index]:.6g}")
    shows |= bool(wrong.any())
print("FAULT" if shows else "OK")
sys.exit(int(shows))
