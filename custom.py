"""Your own code for training. Uncomment a hook to use it, and run `dvc repro`.

An edit here reruns training and what follows it. DVC does not see edits to other files that this
one imports, unless you add them beside custom.py in dvc.yaml. A hook that cannot take effect stops
the stage, and so does a function that no hook uses, unless its name starts with _.
"""

# import random
#
# from torch import nn
# from torch.nn import functional as F


# def loss(logits, targets):
#     """A batch's mean loss. This one is the focal loss.
#
#     `logits` is [N, classes]. `targets` is [N] class numbers, or for multi-label data
#     [N, classes] floats of 0 and 1.
#     """
#     multi_label = targets.ndim == 2
#     plain = F.binary_cross_entropy_with_logits if multi_label else F.cross_entropy
#     cross_entropy = plain(logits, targets, reduction="none")
#     return ((1 - (-cross_entropy).exp()) ** 2 * cross_entropy).mean()


# def augment(image):
#     """From one training image to another, both Pillow's. The backbone must not be frozen."""
#     return image.rotate(random.uniform(-15, 15))


# def network(num_classes, image_size):
#     """For `model.name: custom`. From [N, 3, size, size] floats of 0 to 1, to logits."""
#     return nn.Sequential(
#         nn.Conv2d(3, 32, 3, stride=2),
#         nn.BatchNorm2d(32),
#         nn.ReLU(),
#         nn.Conv2d(32, 64, 3, stride=2),
#         nn.BatchNorm2d(64),
#         nn.ReLU(),
#         nn.AdaptiveAvgPool2d(1),
#         nn.Flatten(),
#         nn.Linear(64, num_classes),
#     )
