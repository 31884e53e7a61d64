"""What a search runs in a process of its own, so that it can stop it and holds no GPU itself."""

import sys

from scenepipe.core.stage import run_stage, set_up_process

if __name__ == "__main__":
    set_up_process()
    job, *arguments = sys.argv[1:]
    if job == "speed":
        from scenepipe.project.tuning.timing import training_speed

        print(training_speed(*arguments))
    else:
        from scenepipe.project.pipeline import STAGES

        for name in arguments:
            run_stage(STAGES[name])
