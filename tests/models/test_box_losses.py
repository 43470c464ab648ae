import json
from pathlib import Path

import pytest
import torch

from icedet.models.losses import CIoULoss, InnerCIoULoss, ShapeIoULoss

CASES = json.loads(Path(__file__).with_name("reference_values.json").read_text())["box_losses"]
LOSSES = {
    "ciou": CIoULoss(),
    "shape_iou_scale_0": ShapeIoULoss(scale=0),
    "shape_iou_scale_1": ShapeIoULoss(),
    "inner_ciou_ratio_0.7": InnerCIoULoss(),
    "inner_ciou_ratio_1.0": InnerCIoULoss(ratio=1),
    "inner_ciou_ratio_1.25": InnerCIoULoss(ratio=1.25),
}
KINDS = [CIoULoss, ShapeIoULoss, InnerCIoULoss]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_values_and_gradients_match_the_reference(case):
    for name, loss in LOSSES.items():
        pred = torch.tensor([case["pred"]], dtype=torch.float64, requires_grad=True)
        value = loss(pred, torch.tensor([case["gt"]], dtype=torch.float64))
        assert 1 - value.item() == pytest.approx(case[name], abs=1e-6), name
        if gradients := case.get("loss_gradient_wrt_pred"):
            value.backward()
            assert pred.grad[0].tolist() == pytest.approx(gradients[name], abs=1e-6), name


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("columns", [(), (1,), (4,)])
def test_weights_of_any_shape_weigh_each_box(kind, columns):
    pred, target = (torch.tensor([case[key] for case in CASES[1:3]]) for key in ("pred", "gt"))
    first, second = kind(reduction="none")(pred, target)
    weight = torch.tensor([2.0, 0.5]).view(2, *[1] * len(columns)).expand(2, *columns)
    value = kind(loss_weight=3)(pred, target, weight, avg_factor=4)
    assert value.item() == pytest.approx(3 * (2 * first + 0.5 * second) / 4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_degenerate_boxes_give_finite_loss_and_gradient(kind, dtype):
    boxes = [[5, 5, 9, 9], [5, 5, 9, 5], [7, 7, 7, 7], [0, 0, 300, 300], [1, 2, 299, 301]]
    pairs = torch.cartesian_prod(torch.arange(5), torch.arange(5))
    pred, target = (torch.tensor(boxes, dtype=dtype)[column] for column in pairs.T)
    value = kind()(pred.requires_grad_(), target)
    value.backward()
    assert value.isfinite() and pred.grad.isfinite().all()


@pytest.mark.parametrize("kind", KINDS)
def test_no_boxes_cost_nothing(kind):
    assert kind()(torch.empty(0, 4), torch.empty(0, 4)) == 0
