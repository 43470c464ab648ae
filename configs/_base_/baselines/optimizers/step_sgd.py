# MMDetection's SGD: a short warm-up from zero, then two steps down.
_base_ = "yolo.py"

optim_wrapper = dict(
    optimizer=dict(lr=0.02, momentum=0.9, weight_decay=0.0001, nesterov=False),
    clip_grad=dict(max_norm=35.0),
)
schedule = dict(warmup_bias_lr=0.0, warmup_momentum=None, decay="step")
