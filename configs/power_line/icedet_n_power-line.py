# icedet's model for few photos: a light ImageNet backbone under a slim YOLOv8 neck and head.
# Training fetches the backbone's weights once; prediction needs no connection.
_base_ = "yolov8_n_power-line.py"

model = dict(
    backbone=dict(
        _delete_=True,
        type="icedet.TimmBackbone",
        model_name="mobilenetv3_large_100.ra_in1k",
        pretrained=True,
        frozen_stride=4,
    ),
    neck=dict(out_channels=[64, 96, 128]),
    bbox_head=dict(bin_decay=0.5, loss_cls=dict(loss_weight=1.5)),
    train_cfg=dict(assigner=dict(min_side_px=16)),
)

epochs = 100
batch_size = 8
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="icedet.ConvMuon", lr=0.02, weight_decay=0.01),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.25))),
)
schedule = dict(warmup_epochs=1, warmup_bias_lr=0.0, warmup_momentum=None)
augment = dict(zoom=0.25, flip_y=0.5, hsv=(0.015, 0.4, 0.3))
