# The sea-ice paper's baseline, with its recipe.
_base_ = [
    "../_base_/default_runtime.py",
    "../_base_/datasets/sea_ice.py",
    "../_base_/schedules/sea_ice_paper.py",
    "../_base_/models/yolov8_n.py",
]

model = dict(bbox_head=dict(num_classes=3, img_size=256))
