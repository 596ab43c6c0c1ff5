"""Golden cases, rewritten as other releases of mmcv and mmdeploy export them."""

from dataclasses import replace

from support.cases import load_golden


def renamed(**spellings):
    def rewrite(case):
        attributes = {spellings.get(name, name): value for name, value in case.attributes.items()}
        return replace(case, attributes=attributes)

    return rewrite


def with_plain_numbers(case):
    """mmcv's functions, unlike its modules, export a stride of 1 as it is given."""
    return case.but(
        **{name: case.attributes[name][0] for name in ("stride", "padding", "dilation")}
    )


def with_boxes_as(*leading):
    return lambda case: case.with_input(1, case.inputs[1].reshape(*leading, 5))


ALIGN, FEATURE_ALIGN = (
    "MMCVRoiAlign/mmcv_max_aligned0_adaptive",
    "MMCVRotatedFeatureAlign/mmcv_points5",
)
CONVOLUTION, MODULATED = "MMCVDeformConv2d/mmcv_", "MMCVModulatedDeformConv2d/mmcv_"
OLD_ALIGN = {"output_height": "aligned_height", "mode": "pool_mode"}
OLD_GROUPS = renamed(deform_groups="deformable_groups")

FORMS = {
    "mmcv 1.2.0": (ALIGN, renamed(**OLD_ALIGN, output_width="aligned_weight")),
    "mmcv 1.2.5": (ALIGN, renamed(**OLD_ALIGN, output_width="aligned_width")),
    "mmdeploy 0.4": (f"{CONVOLUTION}deform_groups", OLD_GROUPS),
    "mmdeploy 0.4, modulated": (f"{MODULATED}deform_groups_borders", OLD_GROUPS),
    "functional": (f"{CONVOLUTION}basic", with_plain_numbers),
    "functional, modulated": (f"{MODULATED}bias", with_plain_numbers),
    "R3Det": (FEATURE_ALIGN, with_boxes_as(-1)),
    "boxes for each image": (
        FEATURE_ALIGN,
        with_boxes_as(len(load_golden(FEATURE_ALIGN).outputs[0]), -1),
    ),
}


def load_form(name):
    source, rewrite = FORMS[name]
    golden = load_golden(source)
    return replace(golden, case=rewrite(golden.case))
