_base_ = "rtdetr_r18.py"

model = dict(
    backbone=dict(model_name="hgnetv2_b4.ssld_stage2_ft_in1k"),
    decoder_layers=6,
    hidden_expansion=1.0,
)
