# The sea-ice paper's recipe. Its "momentum" can only mean AdamW's first beta.
_base_ = "hcdfi_paper.py"

epochs = 500
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=0.01, betas=(0.937, 0.999), weight_decay=0.0005)
)
augment = dict(zoom=0.9, mixup=0.1, copy_paste=0.1)
