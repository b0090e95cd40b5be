"""python classify.py URL PICTURE: sends a picture to the ensemble as a binary tensor. It needs no package."""

import json
import sys
from pathlib import Path
from urllib.request import Request, urlopen

url, picture = sys.argv[1], Path(sys.argv[2]).read_bytes()
labels = (Path(__file__).parent / "repository/net/labels.txt").read_text().split()
tensor = {"name": "image", "datatype": "UINT8", "shape": [1, len(picture)]}
head = json.dumps({"inputs": [tensor | {"parameters": {"binary_data_size": len(picture)}}]}).encode()
headers = {"Inference-Header-Content-Length": str(len(head)), "Content-Type": "application/octet-stream"}
with urlopen(Request(f"{url.rstrip('/')}/v2/models/classify/infer", head + picture, headers)) as answer:
    score, label = max(zip(json.load(answer)["outputs"][0]["data"], labels, strict=True))
print(f"{label} ({score:.1%})")
