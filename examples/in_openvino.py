"""Run it on an image, beside model-portable.onnx and model.json.

OPENVINO_TELEMETRY_OPTOUT=1 keeps OpenVINO from reporting usage.
"""

import json
import sys
from pathlib import Path

import numpy as np
import openvino
from PIL import Image, ImageOps

card = json.loads(Path("model.json").read_bytes())
size, method = (card["image_size"],) * 2, Image.Resampling[card["interpolation"].upper()]
network = openvino.compile_model("model-portable.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
image = Image.open(sys.argv[1])
image.draft("RGB", size)  # decodes a large JPEG at reduced scale
pixels = np.array(ImageOps.exif_transpose(image).convert("RGB").resize(size, method))
decision = network(pixels[None])["decision"][0]
print([name for name, yes in zip(card["classes"], decision, strict=True) if yes])
