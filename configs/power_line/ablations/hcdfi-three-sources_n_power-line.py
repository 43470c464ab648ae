# FASFF mixing three levels in place of four, which is closer to the paper's FLOPs.
_base_ = "../hcdfi_n_power-line.py"

model = dict(bbox_head=dict(fusion=dict(num_sources=3)))
