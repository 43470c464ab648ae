_base_ = ["common.py", "optimizers/step_sgd.py"]

model = dict(
    backbone=dict(
        type="icedet.TimmBackbone",
        model_name="resnet50.a1_in1k",
        pretrained=True,
        frozen_stride=4,
        norm_eval=True,
    ),
    neck=dict(type="mmdet.FPN", out_channels=256, add_extra_convs="on_output", num_outs=5),
    bbox_head=dict(
        type="icedet_zoo.WarmedTOODHead",
        num_classes=80,
        in_channels=256,
        stacked_convs=6,
        anchor_generator=dict(
            type="icedet_zoo.ScaledAnchors",
            img_size=640,
            design_size=800,
            scales=[8],
            ratios=[1.0],
            strides=[8, 16, 32, 64, 128],
        ),
        loss_cls=dict(type="mmdet.QualityFocalLoss", use_sigmoid=True, activated=True),
        loss_bbox=dict(type="mmdet.GIoULoss", loss_weight=2.0),
    ),
    train_cfg=dict(
        initial_epoch=4,
        initial_steps=500,
        initial_assigner=dict(type="mmdet.ATSSAssigner", topk=9),
        assigner=dict(type="mmdet.TaskAlignedAssigner", topk=13),
        alpha=1,
        beta=6,
        allowed_border=-1,
        pos_weight=-1,
    ),
    test_cfg=dict(nms=dict(iou_threshold=0.6)),
)
# Box sides are exponentials, and one overshoot leaves them without a gradient. The published
# recipe prevents that by a warm-up of 500 steps, which a small data set has no room for.
_slower = dict(lr_mult=0.1)
optim_wrapper = dict(
    optimizer=dict(lr=0.01),
    clip_grad=dict(max_norm=5.0),
    paramwise_cfg=dict(
        custom_keys=dict(tood_reg=_slower, reg_offset_module=_slower, scales=_slower)
    ),
)
del _slower
