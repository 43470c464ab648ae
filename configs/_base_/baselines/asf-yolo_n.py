# The head, anchors and assignment are those of the anchor-based YOLOv5, on which ASF-YOLO is built.
_base_ = ["common.py", "optimizers/yolo.py"]

model = dict(
    backbone=dict(
        type="mmyolo.YOLOv5CSPDarknet",
        deepen_factor=0.33,
        widen_factor=0.25,
        out_indices=(1, 2, 3, 4),
    ),
    neck=dict(type="icedet_zoo.ASFNeck"),
    bbox_head=dict(
        type="icedet_zoo.ScaledYOLOv5Head",
        _scope_="mmyolo",
        img_size=640,
        head_module=dict(
            type="mmyolo.YOLOv5HeadModule", num_classes=80, in_channels=[64, 128, 256]
        ),
    ),
    test_cfg=dict(multi_label=True, nms=dict(iou_threshold=0.65)),
)
