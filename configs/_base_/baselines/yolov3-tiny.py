_base_ = "yolov3_d53.py"

model = dict(
    backbone=dict(_delete_=True, type="icedet_zoo.TinyDarknet"),
    neck=dict(_delete_=True, type="icedet_zoo.TinyYOLOv3Neck"),
    bbox_head=dict(
        in_channels=[256, 384],
        out_channels=[512, 256],
        featmap_strides=[32, 16],
        anchor_generator=dict(
            type="mmdet.YOLOAnchorGenerator",
            base_sizes=[[(81, 82), (135, 169), (344, 319)], [(10, 14), (23, 27), (37, 58)]],
            strides=[32, 16],
        ),
    ),
)
