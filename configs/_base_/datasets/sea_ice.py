_base_ = "loaders.py"

classes = ("small", "medium", "large")
size_classes = dict(names=classes, limits_px=(32, 128))
img_size = 256
batch_size = 16
