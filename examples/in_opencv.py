"""Run it on an image, beside model-portable.onnx and model.json."""

import json
import sys
from pathlib import Path

import cv2

card = json.loads(Path("model.json").read_bytes())
size = card["image_size"]
network = cv2.dnn.readNetFromONNX("model-portable.onnx")
image = cv2.cvtColor(cv2.imread(sys.argv[1]), cv2.COLOR_BGR2RGB)
method = cv2.INTER_AREA if min(image.shape[:2]) > size else cv2.INTER_CUBIC
network.setInput(cv2.resize(image, (size, size), interpolation=method)[None])
decision = network.forward("decision")[0]
print([name for name, yes in zip(card["classes"], decision, strict=True) if yes])
