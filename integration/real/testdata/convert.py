"""Has a running Ollama convert the safetensors in a folder, and prints the path of the GGUF file.

The command `ollama create` would drop the subfolder that says how an embedder pools.
"""

import pathlib
import re
import sys

import ollama

source, client = pathlib.Path(sys.argv[1]), ollama.Client()
paths = [*source.glob("*.safetensors"), *source.glob("*.json"), *source.glob("*_Pooling/*.json")]
client.create("model", files={str(path.relative_to(source)): client.create_blob(path) for path in paths})
print(re.search(r"^FROM (.*)", client.show("model").modelfile, re.MULTILINE)[1])
