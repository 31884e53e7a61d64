"""MODEL PIXELS.npy ANSWERS.npz OUTPUT...: runs each image through OpenVINO."""

import sys

import numpy as np
import openvino

model, pixels, answers, *names = sys.argv[1:]
network = openvino.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
results = [network(image[None]) for image in np.load(pixels)]
np.savez(answers, *(np.concatenate([result[name] for result in results]) for name in names))
