_base_ = "yolov5_n.py"

pad_multiple = 64
model = dict(
    backbone=dict(arch="P6", out_indices=(2, 3, 4, 5)),
    neck=dict(in_channels=[256, 512, 768, 1024], out_channels=[256, 512, 768, 1024]),
    bbox_head=dict(in_channels=[64, 128, 192, 256], featmap_strides=(8, 16, 32, 64)),
)
