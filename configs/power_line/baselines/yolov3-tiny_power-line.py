_base_ = [
    "../../_base_/baselines/tasks/power_line.py",
    "../../_base_/baselines/yolov3-tiny.py",
]
