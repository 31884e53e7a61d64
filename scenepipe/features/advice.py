"""Tells a user when fine-tuning is likely to pay, and what it will cost."""

EPOCHS = 3
# Of a whole run with DINOv2-S at 112 px, on two cores with bf16. A card holds no clock time.
IMAGES_PER_SECOND, PARAMETERS, SIZE = 28, 21.6e6, 112


def tuning_advice(images: int, size: int, parameters: int) -> str:
    rate = IMAGES_PER_SECOND * (PARAMETERS / parameters) * (SIZE / size) ** 2
    minutes = max(2, round(EPOCHS * images / rate / 60))
    return (
        "Fine-tuning is likely to gain several points: the backbone's last layer misses much of "
        "what tells these classes apart. Try `dvc exp run -S model.frozen=false "
        f"-S model.image_size={size} -S train.epochs={EPOCHS}`. Expect about {minutes:,} minutes "
        "on two recent CPU cores, and far less on a GPU."
    )
