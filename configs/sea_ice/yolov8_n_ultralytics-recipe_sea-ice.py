# YOLOv8n as Ultralytics 8.4 trains it by default, to check that our faster training loses nothing.
_base_ = [
    "../_base_/default_runtime.py",
    "../_base_/datasets/sea_ice.py",
    "../_base_/schedules/ultralytics.py",
    "../_base_/models/yolov8_n.py",
]

model = dict(train_cfg=dict(assigner=dict(min_side_px=16)))
