# YOLOv6 3.0.
_base_ = ["common.py", "optimizers/yolo.py"]

model = dict(
    backbone=dict(
        type="mmyolo.YOLOv6EfficientRep",
        _scope_="mmyolo",
        deepen_factor=0.33,
        widen_factor=0.25,
        out_indices=(1, 2, 3, 4),
        use_cspsppf=True,
    ),
    neck=dict(
        type="mmyolo.YOLOv6RepBiPAFPN",
        _scope_="mmyolo",
        deepen_factor=0.33,
        widen_factor=0.25,
        in_channels=[128, 256, 512, 1024],
        out_channels=[128, 256, 512],
    ),
    bbox_head=dict(
        type="mmyolo.YOLOv6Head",
        _scope_="mmyolo",
        head_module=dict(type="mmyolo.YOLOv6HeadModule", num_classes=80, in_channels=[32, 64, 128]),
        loss_bbox=dict(
            type="mmyolo.IoULoss",
            iou_mode="siou",
            bbox_format="xyxy",
            loss_weight=2.5,
            return_iou=False,
        ),
    ),
    train_cfg=dict(
        initial_epoch=4,
        initial_assigner=dict(type="mmyolo.BatchATSSAssigner", num_classes=80, topk=9),
        assigner=dict(
            type="mmyolo.BatchTaskAlignedAssigner", num_classes=80, topk=13, alpha=1, beta=6
        ),
    ),
    test_cfg=dict(multi_label=True, nms=dict(iou_threshold=0.65)),
)
optim_wrapper = dict(optimizer=dict(lr=0.02))
schedule = dict(decay="cosine")
