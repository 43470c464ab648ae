_base_ = [
    "../../_base_/baselines/tasks/power_line.py",
    "../../_base_/baselines/yolov5-improved_n.py",
]
