_base_ = [
    "../../_base_/baselines/tasks/sea_ice.py",
    "../../_base_/baselines/asf-yolo_n.py",
]
