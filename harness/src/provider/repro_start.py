import importlib
import json
import os
import sys
import traceback

about = {}


def on_error(kind, error, trace):
    traceback.print_exception(kind, error, trace)
    words = about.get("error_words")
    is_fault = words is not None and 2 * sum(word in str(error) for word in words) >= len(words)
    print("FAULT" if is_fault else "CANNOT RUN", flush=True)
    os._exit(1 if is_fault else 2)


sys.excepthook = on_error
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.chdir(os.path.dirname(os.path.abspath(__file__)))
with open("repro.json", encoding="utf-8") as file:
    about = json.load(file)
