"""Every other command, on small and large inputs."""
import os
import shutil
import tempfile

from measuring import EPDIFF, in_the_runtime, measure, median, record, spent, write

SMALL = "model: {fixture: llama}\nlayers: 1\nhidden_size: 64\nffn_size: 64\nvocab_size: 264\ndecode: 1\n"
TESTS = {"env": os.environ | {"EPDIFF_PROVIDERS": "cpu"}}


def project(case):
    os.chdir(tempfile.mkdtemp(dir=work))
    write("cases/t.yaml", case)


def row(what, cost, more=""):
    memory = f"{cost.megabytes:.0f} MiB" if cost.megabytes else ""
    print(f"| {what} | {cost.seconds:.3g} s | {memory} | {more} |", flush=True)


def run_one_at_a_time(what, trials):
    cost = measure(EPDIFF, "run", "-p", "cpu", "--jobs", "1")
    row(f"`run --jobs 1`, {what}", cost, f"{(cost.seconds - in_the_runtime()) / trials * 1000:.2f} ms of its own a trial")


def on_every_core(what, *command, **options):
    cost = measure(*command, **options)
    row(what, cost, f"{cost.cpu_seconds / cost.seconds:.1f} cores busy")


def many(trials):
    """Variants that share one model and few references, so that all the rest is epdiff's own."""
    return f"{SMALL}matrix: {{prompt_length: {list(range(1, 51))}, max_length: {list(range(100, 100 + trials // 50))}}}\n"


work = tempfile.mkdtemp(dir=os.getcwd())
project(SMALL)
row("`--version`", median(9, EPDIFF, "--version"))
row("`record`, one small case", measure(EPDIFF, "record"))
row("`run`, one small trial", median(5, EPDIFF, "run", "-p", "cpu"))
row("The same as nextest starts it", median(5, os.environ["CATALOG"], "--exact", "t::default::cpu", **TESTS))

for trials in (500, 5000):
    project(many(trials))
    measure(EPDIFF, "record")
    run_one_at_a_time(f"{trials:,} small trials", trials)
on_every_core("`run`, the same", EPDIFF, "run", "-p", "cpu")
on_every_core("`cargo test`, the same", os.environ["CATALOG"], **TESTS)
for machine in "abcd":
    measure(EPDIFF, "run", "-p", "cpu", "--machine", machine, "--report-dir", f"night/{machine}")
shutil.copytree("night", "last-night")
cost = measure(EPDIFF, "report", "night", "--against", "last-night")
row("`report --against`, 20,000 trials", cost, f"a page of {os.path.getsize('reports/merged/report.html') / 1e6:.0f} MB")
for trials in (10_000, 100_000):
    project(many(trials))
    row(f"`cargo test -- --list`, {trials:,} trials", median(3, os.environ["CATALOG"], "--list", **TESTS))

project(f"{SMALL}context: 64\nmatrix: {{seed: {list(range(200))}}}\n")
measure(EPDIFF, "record")
run_one_at_a_time("200 small trials, each with a model of its own", 200)

large = {
    "a vocabulary of 151,936, 512 tokens": "vocab_size: 151936\nprompt_length: 512",
    "a context of 32,768, in chunks": "layers: 1\nheads: 1\nkv_heads: 1\ncontext: 32768\nprompt_length: 32760\nprefill_chunk: 1024",
}
for what, settings in large.items():
    project(f"model: {{fixture: llama}}\n{settings}\n")
    row(f"`record`, {what}", *record())
    cost = measure(EPDIFF, "run", "-p", "cpu")
    row("`run`, the same", cost, f"{cost.seconds / in_the_runtime():.2f} x the runtime's calls; {spent('build'):.2f} s builds the model")

project(f"{SMALL}prompt_length: 1024\n".replace("264", "32064").replace("decode: 1", "decode: 0"))
measure(EPDIFF, "record")
for provider in ("cpu", "web-wasm"):
    cost = measure(EPDIFF, "run", "-p", provider, "--repeat", "3")
    row(f"`run -p {provider} --repeat 3`, 131 MB of logits from a tiny model", cost, f"{spent('prefill'):.2f} s a prompt")

project("model: {fixture: llama}\nsliding_window: 64\nprompt_length: 131\n")
measure(EPDIFF, "record")
measure(EPDIFF, "run", "-p", "cpu@1.23.2", exits=1)
row("`explain`, a window", measure(EPDIFF, "explain", "t::"))
row("`bundle`, the same", measure(EPDIFF, "bundle", "t::", "-o", "bug.zip"))
row("`replay`, the same", median(3, EPDIFF, "replay", "bug.zip", exits=1))
project("model: {fixture: phi3}\nlayers: 4\nhidden_size: 3072\nheads: 32\nkv_heads: 32\nffn_size: 8192\nvocab_size: 32064\n")
row("`fixture`, four layers of Phi-3 mini", measure(EPDIFF, "fixture", "-o", "model"))
project(f"model: {{fixture: llama}}\nseed: {os.getpid()}\n")
measure(EPDIFF, "fixture", "-o", "model")
for state in ("cold", "its reference cached"):
    # The fixture's random weights have no perplexity to speak of, and `--layers` leaves that out.
    row(f"`check`, a small model up to 4,092 tokens, {state}", measure(EPDIFF, "check", "model", "-p", "cpu", "--layers", "2"))
shutil.rmtree(work)
