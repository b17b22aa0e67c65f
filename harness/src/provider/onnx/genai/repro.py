"""Runs the bundle's model through ONNX Runtime GenAI and compares each row of logits with expected.bin.

Usage: python repro.py [cpu]. The exit status is 1 if the fault shows, and 2 if it cannot run.
"""
# epdiff: start

import numpy as np
import onnxruntime_genai as og

config = og.Config(about["model"])
if sys.argv[1:] == ["cpu"]:
    config.clear_providers()
elif about["plugin"]:
    og.register_execution_provider_library(about["plugin"][0], importlib.import_module(about["plugin"][1]).get_library_path())
model = og.Model(config)
params = og.GeneratorParams(model)
params.set_search_options(**about["search"])
generator, rows = og.Generator(model, params), []
for chunk in about["chunks"]:
    generator.append_tokens(chunk)
    rows.extend(generator.get_output("logits")[0])
for token in about["generated"]:
    choice = np.zeros((1, 1, len(rows[0])), np.float32)
    choice[..., token] = 1
    generator.set_logits(choice)
    generator.generate_next_token()
    rows.extend(generator.get_logits()[0])

expected = np.fromfile("expected.bin", np.float32).reshape(len(rows), -1)
errors = np.sqrt(np.mean((np.array(rows, np.float32) - expected) ** 2, -1)) / expected.std(-1)
wrong = np.flatnonzero(~(errors <= about["limit"]))
print(f"wrong rows: {wrong.tolist()}; worst error {errors.max():.1e}, limit {about['limit']:.0e}")
print("FAULT" if wrong.size else "OK")
sys.exit(int(wrong.size > 0))
