import pytest

from support import reference
from support.cases import GOLDEN_NAMES, GRADIENT_NAMES, assert_close, assert_outputs, load_golden
from support.openmmlab_forms import FORMS, load_form


@pytest.mark.parametrize("name", GOLDEN_NAMES)
def test_outputs(runner, name):
    golden = load_golden(name)
    got = runner.forward(golden.case)
    assert [output.dtype for output in got] == [output.dtype for output in golden.outputs]
    assert_outputs(golden.case, got, golden.outputs)


@pytest.mark.parametrize("name", FORMS)
def test_what_other_releases_export(runner, name):
    golden = load_form(name)
    assert_outputs(golden.case, runner.forward(golden.case), golden.outputs)


@pytest.mark.parametrize("name", GRADIENT_NAMES)
def test_gradients(runner, name):
    golden = load_golden(name)
    gradients = runner.backward(golden.case, golden.output_gradient, golden.gradients)
    for got, want in zip(gradients, golden.gradients.values(), strict=True):
        assert_close(got, want)


@pytest.mark.parametrize(
    "name", [name for name in GOLDEN_NAMES if name.split("/")[0] in reference.REFERENCES]
)
def test_the_references_agree_with_the_original_frameworks(name):
    golden = load_golden(name)
    outputs, backward = reference.evaluate(golden.case)
    assert_outputs(golden.case, golden.outputs, outputs)
    for index, gradient in golden.gradients.items():
        assert_close(gradient, backward(golden.output_gradient)[index])
