_base_ = [
    "../../_base_/baselines/tasks/sea_ice.py",
    "../../_base_/baselines/yolov5-p6_n.py",
]
