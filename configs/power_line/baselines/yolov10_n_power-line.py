_base_ = [
    "../../_base_/baselines/tasks/power_line.py",
    "../../_base_/baselines/yolov10_n.py",
]
