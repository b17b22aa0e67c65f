"""SmolLM2-135M-Instruct in int4, prompts of 2047, 2048 and 2049 tokens, all logits, on the CPU."""
import os
import sys

from measuring import EPDIFF, in_the_runtime, measure, record, write

ROUNDS = 7
FEEDS = """
import numpy as np

def load_data():
    for length in (2047, 2048, 2049):
        feed = {"input_ids": np.random.default_rng(0).integers(1, 49152, (1, length)), "attention_mask": np.ones((1, length), np.int64)}
        yield feed | {f"past_key_values.{layer}.{part}": np.zeros((1, 3, 0, 64), np.float32) for layer in range(30) for part in ("key", "value")}
"""
BARE = """
import time, onnxruntime
from feeds import load_data
feeds, started = list(load_data()), time.perf_counter()
session = onnxruntime.InferenceSession("smol/model.onnx")
for feed in feeds:
    session.run(["logits"], feed)
print(time.perf_counter() - started)
"""

if not os.path.exists("smol/genai_config.json"):
    builder = "-m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct -o smol -p int4 -e cpu --extra_options hf_token=false"
    measure(sys.executable, *builder.split())
write("feeds.py", FEEDS)
write("cases/smol.yaml", "model: {path: ../smol}\ndecode: 0\nmatrix: {prompt_length: [2047, 2048, 2049]}\n")
if not os.path.exists("snapshots/smol.json"):
    cost, share = record()
    print(f"record: {cost.seconds:.1f} s, {cost.megabytes:.0f} MiB, {share}")

# In turns, so that a machine whose speed drifts treats both alike.
rounds = []
for _ in range(ROUNDS):
    bare, own = measure(sys.executable, "-c", BARE), measure(EPDIFF, "run", "cases/smol.yaml", "-p", "cpu")
    rounds.append((bare._replace(seconds=float(bare.output)), own))
    print(f"bare {float(bare.output):.2f} s; epdiff {own.seconds:.2f} s, {own.seconds / in_the_runtime():.3f} x its own calls of the runtime")
bares, owns = (sorted(costs) for costs in zip(*rounds))
print(f"medians: bare {bares[ROUNDS // 2].seconds:.2f} s; epdiff {owns[ROUNDS // 2].seconds:.2f} s")
# Other work on a shared host only ever adds time.
floor, own = bares[0], owns[0]
rows = [("Bare ONNX Runtime, its load and run calls", floor, None), ("epdiff, the whole command", own, "snapshots/smol.json")]
if not os.environ.get("BENCH_WITHOUT_POLYGRAPHY"):
    polygraphy = [os.path.join(os.path.dirname(sys.executable), "polygraphy"), *"run smol/model.onnx --onnxrt --onnx-outputs logits --data-loader-script feeds.py".split()]
    if not os.path.exists("polygraphy.json"):
        measure(*polygraphy, "--save-outputs", "polygraphy.json")
    rows.append(("Polygraphy, the whole command", measure(*polygraphy, "--load-outputs", "polygraphy.json"), "polygraphy.json"))
for name, cost, reference in rows:
    size = f"{os.path.getsize(reference) / 1000:,.0f} KB" if reference else ""
    print(f"| {name} | {cost.seconds:.2f} s ({cost.seconds / floor.seconds:.2f} x) | {cost.megabytes:.0f} MiB ({cost.megabytes / floor.megabytes:.2f} x) | {size} |")
