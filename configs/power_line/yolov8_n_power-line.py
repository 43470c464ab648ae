# The HCDFI paper's baseline, with its recipe.
_base_ = [
    "../_base_/default_runtime.py",
    "../_base_/datasets/power_line.py",
    "../_base_/schedules/hcdfi_paper.py",
    "../_base_/models/yolov8_n.py",
]

model = dict(bbox_head=dict(num_classes=2))
