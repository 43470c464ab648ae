# BatchNorm after each convolution of the encoder and the decoder.
_base_ = "../icedet_n_sea-ice.py"

model = dict(backbone=dict(norm_cfg=dict(type="BN")), neck=dict(norm_cfg=dict(type="BN")))
