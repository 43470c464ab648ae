_base_ = [
    "../../_base_/baselines/tasks/power_line.py",
    "../../_base_/baselines/yolov7_tiny.py",
]
