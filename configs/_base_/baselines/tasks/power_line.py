# The HCDFI paper's data, epochs and augmentation. Each baseline brings its own optimiser.
_base_ = [
    "../../default_runtime.py",
    "../../datasets/power_line.py",
    "../../schedules/hcdfi_paper.py",
]

del _base_.optim_wrapper, _base_.schedule
