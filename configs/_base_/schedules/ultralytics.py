# What Ultralytics 8.4 chooses by default for three classes and a small data set.
_base_ = "hcdfi_paper.py"

epochs = 100
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=0.001429, weight_decay=0.0005),
    accumulative_counts=4,
)
schedule = dict(warmup_bias_lr=0.0, warmup_momentum=None)
