_base_ = [
    "../../_base_/baselines/tasks/sea_ice.py",
    "../../_base_/baselines/tood_r50.py",
]
