import importlib
import json
import os
import sys
import traceback


def on_error(is_fault):
    def end(*error):
        traceback.print_exception(*error)
        print("FAULT" if is_fault else "CANNOT RUN", flush=True)
        os._exit(1 if is_fault else 2)

    sys.excepthook = end


on_error(is_fault=False)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.chdir(os.path.dirname(os.path.abspath(__file__)))
with open("repro.json", encoding="utf-8") as file:
    about = json.load(file)
