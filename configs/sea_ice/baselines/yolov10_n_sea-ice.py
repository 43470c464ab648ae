_base_ = [
    "../../_base_/baselines/tasks/sea_ice.py",
    "../../_base_/baselines/yolov10_n.py",
]
