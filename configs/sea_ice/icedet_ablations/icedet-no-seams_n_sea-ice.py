# The core map is the ice map, so nothing learns to part touching floes.
_base_ = "../icedet_n_sea-ice.py"

model = dict(head=dict(seams=()))
