_base_ = [
    "../../_base_/baselines/tasks/power_line.py",
    "../../_base_/baselines/asf-yolo_n.py",
]
