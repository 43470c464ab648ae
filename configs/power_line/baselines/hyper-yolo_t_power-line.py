_base_ = [
    "../../_base_/baselines/tasks/power_line.py",
    "../../_base_/baselines/hyper-yolo_t.py",
]
