_base_ = "loaders.py"

classes = ("mixed rime", "glaze")
img_size = 640
batch_size = 20
