# What all data sets share. Each None is filled from the top-level key of the same name.
data_root = None
_dataset = dict(
    type="icedet.LabelledImages",
    data_root=None,
    classes=None,
    img_size=None,
    native_scale=None,
    cache_gb=None,
)
train_dataloader = dict(
    batch_size=None,
    sampler=dict(type="icedet.DrawSampler", batch_size=None),
    dataset=dict(**_dataset, split="train"),  # The pipeline follows from `augment`.
)
val_dataloader = dict(
    batch_size=None,
    sampler=dict(type="DefaultSampler", shuffle=False),
    batch_sampler=dict(type="icedet.ShapeBatchSampler", pad_multiple=None),
    dataset=dict(
        **_dataset,
        split="val",
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="icedet.Letterbox", img_size=None, pad_multiple=None, native_scale=None),
            dict(type="icedet.Pack"),
        ],
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type="icedet.DetectionMetric")
test_evaluator = val_evaluator
del _dataset
