import pytest
import torch

from ortops import export as ops
from support.torch_cases import FUNCTIONS, with_gradients


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradcheck(name):
    function = FUNCTIONS[name]
    inputs = function.requiring_gradients(function.inputs(2, 4, 5, 3, torch.float64))
    assert torch.autograd.gradcheck(function.module(), inputs, check_batched_grad=False)


@pytest.mark.parametrize("mode", ["top", "bottom", "left", "right"])
def test_corner_pool_and_its_gradient_equal_cummax(mode):
    torch.manual_seed(0)
    x = torch.randn(2, 5, 37, 150).round().requires_grad_()
    axis = 2 if mode in ("top", "bottom") else 3
    flipped = [axis] if mode in ("top", "left") else []
    want, got = x.flip(flipped).cummax(axis)[0].flip(flipped), ops.corner_pool(x, mode)
    dy = torch.randn_like(x).round()
    assert torch.equal(got, want)
    assert torch.equal(*torch.autograd.grad(got, x, dy), *torch.autograd.grad(want, x, dy))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_second_derivative_is_an_error(name):
    function = FUNCTIONS[name]
    inputs = function.requiring_gradients(function.inputs())
    (first,) = torch.autograd.grad(function.module()(*inputs).sum(), inputs[0], create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        (first.sum() + inputs[0].sum()).backward()


@pytest.mark.parametrize(
    "name", [name for name in FUNCTIONS if name not in ("corner_pool", "attention")]
)
def test_boxes_that_require_a_gradient_are_constants(name):
    function = FUNCTIONS[name]
    index = 2 if "pyramid" in name else 1
    inputs = function.requiring_gradients(function.inputs())
    want = with_gradients(function.module(), inputs)[1]
    inputs[index].requires_grad_()
    pooled = function.module()(*inputs)
    pooled.backward(torch.linspace(-1, 1, pooled.numel()).reshape(pooled.shape))
    assert inputs[index].grad is None
    assert torch.equal(inputs[0].grad, want)

    alone = [tensor.detach().requires_grad_(k == index) for k, tensor in enumerate(inputs)]
    function.module()(*alone).sum().backward()
    assert alone[index].grad is None


def test_a_forward_mode_derivative_is_an_error():
    (x,) = FUNCTIONS["corner_pool"].inputs()
    with (
        torch.autograd.forward_ad.dual_level(),
        pytest.raises(NotImplementedError, match="forward-mode"),
    ):
        ops.corner_pool(torch.autograd.forward_ad.make_dual(x, x), "top")
    with pytest.raises(RuntimeError):
        torch.func.jvp(ops.CornerPool("top"), (x,), (x,))


def test_offsets_alone_can_have_a_gradient():
    function = FUNCTIONS["deformable_psroi_pool"]
    x, rois, trans = function.requiring_gradients(function.inputs())
    (want,) = torch.autograd.grad(function.module()(x, rois, trans).sum(), trans)
    (got,) = torch.autograd.grad(function.module()(x.detach(), rois, trans).sum(), trans)
    assert want.abs().sum() > 0
    assert torch.equal(got, want)
