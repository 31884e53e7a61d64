"""Labels the unlabelled images."""

from scenepipe.core.stage import run_stage
from scenepipe.evaluation.predict import predict

if __name__ == "__main__":
    run_stage(predict)
