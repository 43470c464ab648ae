# The HCDFI paper's recipe. It lists no augmentation and says that it follows YOLOv8.
epochs = 300
optim_wrapper = dict(
    type="icedet.OptimWrapper",
    constructor="icedet.OptimizerConstructor",
    optimizer=dict(type="SGD", lr=0.01, momentum=0.937, weight_decay=0.0005, nesterov=True),
    clip_grad=dict(max_norm=10.0),
)
schedule = dict(
    warmup_epochs=3, warmup_bias_lr=0.1, warmup_momentum=0.8, final_lr_factor=0.01, decay="linear"
)
augment = dict(
    mosaic=1.0, close_mosaic_epochs=10, zoom=0.5, translate=0.1, flip_x=0.5, hsv=(0.015, 0.7, 0.4)
)
