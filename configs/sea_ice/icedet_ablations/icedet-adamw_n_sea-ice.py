# AdamW in place of Muon.
_base_ = "../icedet_n_sea-ice.py"

optim_wrapper = dict(optimizer=dict(type="AdamW", lr=0.004, betas=(0.9, 0.99)))
