"""Prints the tokens that ONNX Runtime GenAI generates: generate.py FOLDER PROMPT COUNT"""

import json
import sys

import onnxruntime_genai as genai

folder, text, count = sys.argv[1:]
model = genai.Model(folder)
prompt = genai.Tokenizer(model).encode(text)
parameters = genai.GeneratorParams(model)
parameters.set_search_options(max_length=len(prompt) + int(count))
generator = genai.Generator(model, parameters)
generator.append_tokens(prompt)
while not generator.is_done():
    generator.generate_next_token()
print(json.dumps(generator.get_sequence(0)[len(prompt) :].tolist()))
