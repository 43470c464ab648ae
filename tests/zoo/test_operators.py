"""The operators and patches that the upstream baselines need. Each test fails without compat."""

import math

import pytest
import torch
from torch.nn import functional as F

import icedet.registry  # noqa: F401

# isort: split
from mmcv import ops
from mmdet.models import SSDHead, TOODHead
from mmdet.models.losses import focal_loss
from mmengine import ConfigDict, DefaultScope
from mmyolo.models import YOLOv6EfficientRep

DEVICES = [
    "cpu",
    pytest.param(
        "cuda",
        marks=[
            pytest.mark.cuda,
            pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"),
        ],
    ),
]


def random(*shape, device="cpu"):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.rand(shape, generator=generator, dtype=torch.float64).to(device).requires_grad_()


@pytest.mark.parametrize("device", DEVICES)
def test_roi_align_averages_each_bin(device):
    # The map's value is its column. At scale 1/2 the box spans 1..5, so the bins' centres are at
    # 2 and 4, and a pixel's centre lies half a pixel in: 1.5 and 3.5.
    ramp = torch.arange(8.0, device=device).expand(1, 1, 8, 8)
    rois = torch.tensor([[0, 2.0, 2, 10, 10]], device=device)
    pooled = ops.RoIAlign(2, spatial_scale=0.5)(ramp, rois)
    assert pooled[0, 0].tolist() == [[1.5, 3.5], [1.5, 3.5]]


@pytest.mark.parametrize("device", DEVICES)
def test_roi_align_gradient(device):
    rois = torch.tensor([[1, 0.3, 0.6, 3.2, 3.9]], device=device)
    features = random(2, 1, 4, 4, device=device)
    assert torch.autograd.gradcheck(lambda x: ops.RoIAlign(2)(x, rois), features, nondet_tol=1e-9)


def test_roi_align_takes_half_precision_and_no_boxes():
    pooled = ops.RoIAlign(2)(torch.ones(1, 3, 4, 4, dtype=torch.bfloat16), torch.zeros(0, 5))
    assert (pooled.shape, pooled.dtype) == ((0, 3, 2, 2), torch.bfloat16)


def test_what_torchvision_lacks_is_refused_by_name():
    with pytest.raises(NotImplementedError, match=r"roi_align.*max"):
        ops.RoIAlign(2, pool_mode="max")(torch.ones(1, 1, 4, 4), torch.zeros(1, 5))
    with pytest.raises(NotImplementedError, match="roi_pool_forward"):
        ops.RoIPool(2)(torch.ones(1, 1, 4, 4), torch.zeros(1, 5))


@pytest.mark.parametrize("device", DEVICES)
def test_deform_conv_with_whole_offsets_is_a_shifted_convolution(device):
    layer = ops.DeformConv2d(4, 6, 3, groups=2).double().to(device)
    image = random(2, 4, 6, 7, device=device)
    offset = image.new_zeros(2, 18, 4, 5)
    offset[:, 1::2] = 1  # Offsets come as (y, x) pairs.
    expected = F.conv2d(F.pad(image[..., 1:], (0, 1)), layer.weight, groups=2)
    torch.testing.assert_close(layer(image, offset), expected)


@pytest.mark.parametrize("device", DEVICES)
def test_modulated_deform_conv_scales_by_its_mask(device):
    # A new layer predicts offsets of 0 and a mask of sigmoid(0) = 1/2.
    layer = ops.ModulatedDeformConv2dPack(2, 3, 3, stride=2, padding=1).double().to(device)
    torch.nn.init.ones_(layer.bias)
    image = random(1, 2, 6, 6, device=device)
    torch.testing.assert_close(layer(image), F.conv2d(image / 2, layer.weight, layer.bias, 2, 1))


@pytest.mark.parametrize("device", DEVICES)
def test_deform_conv_gradients(device):
    shapes = [(1, 2, 3, 3), (1, 8, 2, 2), (1, 4, 2, 2), (1, 2, 2, 2)]
    image, offset, mask, weight = (random(*shape, device=device) for shape in shapes)
    check = torch.autograd.gradcheck
    assert check(ops.deform_conv2d, (image, offset, weight), nondet_tol=1e-9)
    assert check(ops.modulated_deform_conv2d, (image, offset, mask, weight), nondet_tol=1e-9)


def test_tood_samples_in_half_precision_and_at_any_batch_size():
    # mmcv's own wrapper refuses a batch above 32 that 32 does not divide.
    boxes = torch.rand(33, 4, 2, 2).bfloat16()
    sampled = TOODHead.deform_sampling(None, boxes, boxes.new_zeros(33, 8, 2, 2))
    torch.testing.assert_close(sampled, boxes.float())


@pytest.mark.parametrize("device", DEVICES)
def test_focal_loss_that_cuda_calls_equals_the_one_that_the_cpu_calls(device):
    logits, labels = random(4, 3, device=device), torch.tensor([0, 2, 3, 1], device=device)
    supplied = focal_loss.sigmoid_focal_loss(logits, labels, avg_factor=3)
    expected = focal_loss.py_sigmoid_focal_loss(logits, F.one_hot(labels)[:, :3], avg_factor=3)
    torch.testing.assert_close(supplied, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, logits) for x in (supplied, expected)))


def test_focal_loss_weights_rows_by_their_label():
    # At p = 1/2 a positive costs 0.25 * 0.25 * ln 2 and a negative three times that. The first row
    # has one of each and weight 2; the second is background: (2 * 4 + 6) / 2 rows = 7 positives.
    layer = ops.SigmoidFocalLoss(gamma=2.0, alpha=0.25, weight=torch.tensor([2.0, 5.0]))
    assert layer(torch.zeros(2, 2), torch.tensor([0, 2])) == pytest.approx(7 * math.log(2) / 16)


def test_stock_ssd_head_predicts():
    anchors = dict(
        type="SSDAnchorGenerator", strides=[8], ratios=[[2]], min_sizes=[8], max_sizes=[16]
    )
    test_cfg = ConfigDict(nms=dict(type="nms", iou_threshold=0.5), nms_pre=99, max_per_img=99)
    with DefaultScope.overwrite_default_scope("mmdet"):
        head = SSDHead(1, [4], anchor_generator=anchors, test_cfg=test_cfg)
    (found,) = head.predict_by_feat(
        *head([torch.zeros(1, 4, 2, 2)]), batch_img_metas=[dict(img_shape=(16, 16))]
    )
    assert len(found) > 0


def test_yolov6_stem_trains_in_channels_last_layout():
    # Without the patch this can end the interpreter, on CPUs with AVX2.
    with DefaultScope.overwrite_default_scope("mmyolo"):
        branch = YOLOv6EfficientRep(deepen_factor=0.1, widen_factor=0.25).stem.rbr_1x1
    assert branch.conv.stride == (1, 1)
    images = torch.rand(2, 3, 64, 128).contiguous(memory_format=torch.channels_last)
    weight = branch.conv.weight
    actual = branch(images, norm=False)
    expected = F.conv2d(images.double(), weight.double(), stride=2).float()
    torch.testing.assert_close(actual, expected)
    gradients = (torch.autograd.grad(x.square().mean(), weight) for x in (actual, expected))
    torch.testing.assert_close(*gradients)


def test_the_grid_of_points_names_its_order(monkeypatch):
    from mmdet.models.task_modules import MlvlPointGenerator

    meshgrid = torch.meshgrid
    monkeypatch.setattr(torch, "meshgrid", lambda y, x, indexing: meshgrid(y, x, indexing=indexing))
    (points,) = MlvlPointGenerator([8]).grid_priors([(2, 2)], device="cpu")
    assert points.tolist() == [[4, 4], [12, 4], [4, 12], [12, 12]]
