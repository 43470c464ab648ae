custom_imports = dict(imports=["icedet.registry"])
default_scope = "mmdet"
runner_type = "icedet.Runner"

# Facts that several parts need. icedet.engine.configs.resolve hands them on; see docs/configs.md.
seed = 0
minutes = None
workers = None
cache_gb = None
precision = "auto"
ema = dict(window=0.05)
device_augment = False
compile_step = None

train_cfg = dict(type="icedet.TrainLoop")
val_cfg = dict(type="icedet.ValLoop")
test_cfg = dict(type="TestLoop")
default_hooks = dict(
    checkpoint=dict(type="icedet.CheckpointHook"),
    logger=dict(type="icedet.ProgressHook"),
    runtime_info=None,
    timer=None,
    sampler_seed=None,
    visualization=dict(type="mmdet.DetVisualizationHook"),
)
visualizer = dict(type="mmdet.DetLocalVisualizer", name="visualizer")
env_cfg = dict(cudnn_benchmark=False, mp_cfg=dict(opencv_num_threads=0), dist_cfg=dict())
load_from = None
