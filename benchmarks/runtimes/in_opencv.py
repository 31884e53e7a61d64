"""MODEL PIXELS.npy ANSWERS.npz OUTPUT...: runs each image through OpenCV's dnn."""

import sys

import cv2
import numpy as np

model, pixels, answers, *names = sys.argv[1:]
network, rows = cv2.dnn.readNetFromONNX(model), []
for image in np.load(pixels):
    network.setInput(image[None])
    rows.append([output.copy() for output in network.forward(names)])
np.savez(answers, *map(np.concatenate, zip(*rows, strict=True)))
