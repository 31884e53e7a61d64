"""Run it as `python in_onnxruntime.py model.onnx a.jpg b.jpg`.

For multi-label data, take each class whose entry in the row is true. For `model.resize: crop` use
ImageOps.fit, and for `pad` ImageOps.pad with the colour (128, 128, 128).
ORT_DISABLE_TELEMETRY=1 keeps ONNX Runtime from reporting usage.
"""

import json
import sys

import numpy as np
import onnxruntime as ort
from PIL import Image, ImageOps

session = ort.InferenceSession(sys.argv[1])
card = json.loads(session.get_modelmeta().custom_metadata_map["card"])
size, method = (card["image_size"],) * 2, Image.Resampling[card["interpolation"].upper()]
images = [Image.open(path) for path in sys.argv[2:]]
for image in images:
    image.draft("RGB", size)  # decodes a large JPEG at reduced scale
pixels = np.stack([ImageOps.exif_transpose(i).convert("RGB").resize(size, method) for i in images])
for path, row in zip(sys.argv[2:], session.run(["decision"], {"pixels": pixels})[0], strict=True):
    print(path, card["classes"][row.argmax()])
