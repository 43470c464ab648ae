# The sea-ice paper's data, epochs and augmentation. Each baseline brings its own optimiser.
_base_ = [
    "../../default_runtime.py",
    "../../datasets/sea_ice.py",
    "../../schedules/sea_ice_paper.py",
]

del _base_.optim_wrapper, _base_.schedule
