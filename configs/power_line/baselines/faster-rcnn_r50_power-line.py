_base_ = [
    "../../_base_/baselines/tasks/power_line.py",
    "../../_base_/baselines/faster-rcnn_r50.py",
]
