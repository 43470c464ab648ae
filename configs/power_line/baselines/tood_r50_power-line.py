_base_ = [
    "../../_base_/baselines/tasks/power_line.py",
    "../../_base_/baselines/tood_r50.py",
]
