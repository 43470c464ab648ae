_base_ = [
    "../../_base_/baselines/tasks/sea_ice.py",
    "../../_base_/baselines/rtdetr_r18.py",
]
