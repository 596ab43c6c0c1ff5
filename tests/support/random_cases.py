"""Seeded cases for each operator, drawn to reach every strategy and every remainder loop."""

import numpy as np

from support.cases import Case
from support.zero_border_cases import ATTENTION, ZERO_BORDER

CHANNELS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 64, 65, 129, 260]
DTYPES = [np.float32, np.float16, np.float64]


class Draw:
    def __init__(self, seed, dtype):
        self.rng = np.random.default_rng(seed)
        self.dtype = dtype
        self.channel_counts = CHANNELS
        self.detection_counts = [1, 15, 16, 17, 120]
        self.images = self.integer(1, 3)
        # A large map with few boxes is read in place or box by box; a small one is packed whole.
        self.height, self.width = (self.integer(1, self.choice([12, 40, 90])) for _ in range(2))
        self.count = self.choice([1, 2, 5, 14])
        self.scale = self.choice([1.0, 0.5, 0.3, 0.0625])
        self.size = self.choice([(1, 1), (2, 3), (4, 4), (7, 7), (1, 17), (5, 14)])

    def integer(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def choice(self, options):
        return options[self.integer(0, len(options) - 1)]

    def normal(self, *shape):
        return self.rng.standard_normal(shape).astype(self.dtype)

    def features(self, channels=None, awkward=False):
        x = self.normal(
            self.images, channels or self.choice(self.channel_counts), self.height, self.width
        )
        if awkward and self.integer(0, 1):
            x = np.round(x)
            for value in (np.nan, np.inf, -np.inf):
                x[self.rng.random(x.shape) < 0.01] = value
        return x

    def geometry(self, values):
        return values.astype(
            self.choice([np.float16, np.float32]) if self.dtype == np.float16 else self.dtype
        )

    def boxes(self, count, rotation=None):
        """Inside, across the border, off the map, tiny and inverted."""
        extent = np.array([self.width, self.height]) / self.scale
        centres = self.rng.uniform(-0.1, 1.1, (count, 2)) * extent
        sides = np.exp(self.rng.uniform(-4, 0.4, (count, 2))) * extent
        sides *= np.where(self.rng.random((count, 2)) < 0.05, -1, 1)
        if rotation is None:
            return np.hstack([centres - sides / 2, centres + sides / 2])
        return np.hstack([centres, sides, self.rng.uniform(-rotation, rotation, (count, 1))])

    def rois(self, rotation=None):
        images = self.rng.integers(0, self.images, (self.count, 1))
        return self.geometry(np.hstack([images, self.boxes(self.count, rotation)]))

    def ratio(self):
        return self.choice([-1, 0, 1, 2, 2, 3, 9])

    def bins(self, height="pooled_h", width="pooled_w"):
        return {height: self.size[0], width: self.size[1], "spatial_scale": self.scale}


def corner_pool(draw):
    return Case("MMCVCornerPool", {"mode": draw.integer(0, 3)}, [draw.features(awkward=True)])


def roi_pool(draw):
    inputs = [draw.features(awkward=True), draw.rois()]
    return Case("RoIPool", draw.bins(), inputs, draw.integer(1, 2))


def rroi_align(draw):
    attributes = draw.bins() | {"sampling_ratio": draw.ratio()}
    return Case("RRoIAlign", attributes, [draw.features(), draw.rois(rotation=400)])


def deformable_psroi_pool(draw):
    group, part = draw.choice([(1, 1), (1, 1), (2, 3), (3, 2)]), draw.choice([draw.size, (2, 3)])
    classes = draw.choice([1, 1, 2, 3])
    output_dim = classes * draw.choice(draw.channel_counts[:13])
    attributes = draw.bins() | {
        "group_size": list(group),
        "part_size": list(part),
        "output_dim": output_dim,
        "sample_per_part": draw.choice([1, 2, 4, 4, 11, 33]),
        "trans_std": draw.choice([0.1, 0.5]),
    }
    inputs = [draw.features(output_dim * group[0] * group[1] + draw.integer(0, 1)), draw.rois()]
    if draw.integer(0, 4):
        inputs.append(draw.geometry(draw.normal(draw.count, 2 * classes, *part)))
    return Case("DeformablePSROIPool", attributes, inputs, draw.integer(1, 2))


def cumulative(op):
    def generate(draw):
        x = draw.features(awkward=True)
        x = draw.choice([x, x.ravel(), x.reshape(len(x), -1), x[None]])
        return Case(op, {"dim": draw.integer(-x.ndim, x.ndim - 1)}, [x], draw.integer(1, 2))

    return generate


def align_attributes(draw):
    sizes = draw.bins("output_height", "output_width")
    return sizes | {"sampling_ratio": draw.ratio(), "aligned": draw.integer(0, 1)}


def roi_align(draw):
    attributes = align_attributes(draw) | {"mode": draw.choice(["avg", "max"])}
    return Case("MMCVRoiAlign", attributes, [draw.features(), draw.rois()])


def roi_align_rotated(draw):
    attributes = align_attributes(draw) | {"clockwise": draw.integer(0, 1)}
    return Case("MMCVRoIAlignRotated", attributes, [draw.features(), draw.rois(rotation=7)])


def deform_roi_pool(draw):
    attributes = draw.bins("pooled_height", "pooled_width")
    attributes |= {"sampling_ratio": float(draw.ratio()), "gamma": 0.1}
    offset = draw.geometry(draw.normal(draw.count, 2, *draw.size))
    return Case("MMCVDeformRoIPool", attributes, [draw.features(), draw.rois(), offset])


def rotated_feature_align(draw):
    draw.height, draw.width = min(draw.height, 13), min(draw.width, 21)
    pixels = draw.images, draw.height, draw.width
    boxes = draw.boxes(np.prod(pixels), rotation=3)[:, [1, 0, 2, 3, 4]].reshape(*pixels, 5)
    attributes = {"spatial_scale": draw.scale, "points": draw.choice([1, 5])}
    return Case("MMCVRotatedFeatureAlign", attributes, [draw.features(), draw.geometry(boxes)])


def pyramid(draw, op, rois, **attributes):
    scales = [draw.scale / 2**level for level in range(draw.integer(1, 4))]
    channels = draw.choice(draw.channel_counts)
    maps = [
        draw.normal(draw.images, channels, -(-draw.height >> level), -(-draw.width >> level))
        for level in range(len(scales))
    ]
    attributes |= draw.bins() | {"sampling_ratio": draw.ratio(), "aligned": draw.integer(0, 1)}
    return Case(op, attributes, [rois, *maps]).but(spatial_scale=None, spatial_scales=scales)


def multi_scale_roi_align(draw):
    return pyramid(draw, "MultiScaleRoIAlign", draw.rois(), canonical_scale=24.0)


def multi_scale_roi_align_rotated(draw):
    rois, clockwise = draw.rois(rotation=7), draw.integer(0, 1)
    return pyramid(draw, "MultiScaleRoIAlignRotated", rois, finest_scale=3.0, clockwise=clockwise)


def by_level(draw, op, rois, **attributes):
    """A row with no level holds what would otherwise be refused."""
    case = pyramid(draw, op, rois, **attributes)
    rois, *maps = case.inputs
    levels = draw.rng.integers(-1, len(maps) + 1, len(rois))
    rois[levels < 0] = draw.choice([-1, np.nan])
    case.inputs = [rois, levels, *maps]
    return case


def position_sensitive(draw, op, **attributes):
    draw.height, draw.width = min(draw.height, 30), min(draw.width, 30)
    channels = draw.choice(draw.channel_counts[:11]) * draw.size[0] * draw.size[1]
    return Case(op, draw.bins() | attributes, [draw.features(channels), draw.rois()])


def detections(draw, *classes, rotation=None, widest=np.float32):
    """Whole-number boxes, some with no area, and scores with ties and NaN."""
    count = draw.choice(draw.detection_counts)
    scores = np.round(draw.rng.uniform(-0.2, 1, (*classes, count)), 2)
    scores[draw.rng.random(scores.shape) < 0.05] = np.nan
    boxes = draw.boxes(count, rotation)
    boxes[:, :4] = np.round(boxes[:, :4])
    dtype = widest if draw.dtype == np.float64 else draw.dtype
    return [boxes.astype(dtype), scores.astype(draw.choice([dtype, np.float32]))]


def labelled(draw, **settings):
    inputs = detections(draw, **settings)
    labels = draw.rng.choice([-3, 0, 1, 1000], len(inputs[1]))
    labels = labels.astype(draw.choice([np.int64, np.int32, np.float32, np.float16]))
    return [*inputs, labels] if draw.integer(0, 3) else inputs


def of_two_images(draw, **settings):
    boxes, scores = detections(draw, 2, 3, **settings)
    return [np.stack([boxes, boxes[::-1]]), scores]


def overlap_attributes(draw):
    return {"iou_threshold": draw.choice([-0.1, 0.0, 0.1, 0.5]), "offset": draw.integer(0, 1)}


def soft_attributes(draw):
    least = draw.choice([-1.0, 0.0, 0.1])
    return overlap_attributes(draw) | {
        "sigma": 0.5,
        "min_score": least,
        "method": draw.integer(0, 2),
    }


def rotated_attributes(draw):
    return {"iou_threshold": draw.choice([-0.1, 0.01, 0.1, 0.3]), "score_threshold": 0.1}


def nms(draw):
    return Case("NonMaxSuppression", overlap_attributes(draw), detections(draw))


def batched_nms(draw):
    inputs = labelled(draw, widest=np.float64)
    return Case("BatchedNMS", overlap_attributes(draw), inputs).but(offset=None)


def soft_nms(draw):
    return Case("SoftNonMaxSuppression", soft_attributes(draw), detections(draw), 2)


def batched_soft_nms(draw):
    return Case("BatchedSoftNMS", soft_attributes(draw), labelled(draw), 2)


def nms_rotated(draw):
    return Case("NMSRotated", rotated_attributes(draw), of_two_images(draw, rotation=7))


def batched_nms_rotated(draw):
    return Case("BatchedNMSRotated", rotated_attributes(draw), labelled(draw, rotation=7))


def thresholds(draw, boxes):
    values = np.array([[draw.choice([0.0, 0.1, 0.5])], [0.3]])
    return list(values.astype(draw.choice([boxes.dtype, np.float32])))


def nms_match(draw):
    inputs = of_two_images(draw)
    return Case("NMSMatch", {}, inputs + thresholds(draw, inputs[0]))


def standard_nms(draw):
    inputs = of_two_images(draw)
    settings = [np.int64([draw.choice([-1, 1, 7, 60, 2**63 - 1])]), *thresholds(draw, inputs[0])]
    attributes = {"center_point_box": draw.integer(0, 1)}
    return Case("StandardNMS", attributes, inputs + settings[: draw.choice([0, 1, 2, 2, 3, 3, 3])])


DIFFERENTIABLE = {
    "MMCVCornerPool": corner_pool,
    "RoIPool": roi_pool,
    "RRoIAlign": rroi_align,
    "DeformablePSROIPool": deformable_psroi_pool,
    "MMCVRoIAlignRotated": roi_align_rotated,
    "MMCVDeformRoIPool": deform_roi_pool,
    "MultiScaleRoIAlign": multi_scale_roi_align,
    "MultiScaleRoIAlignRotated": multi_scale_roi_align_rotated,
    "MMCVRotatedFeatureAlign": rotated_feature_align,
    "PSRoIPool": lambda draw: position_sensitive(draw, "PSRoIPool"),
    "PSRoIAlign": lambda draw: position_sensitive(draw, "PSRoIAlign", sampling_ratio=draw.ratio()),
}
SUPPRESSING = {
    "NonMaxSuppression": nms,
    "SoftNonMaxSuppression": soft_nms,
    "NMSRotated": nms_rotated,
    "NMSMatch": nms_match,
    "BatchedNMS": batched_nms,
    "BatchedNMSRotated": batched_nms_rotated,
    "BatchedSoftNMS": batched_soft_nms,
    "StandardNMS": standard_nms,
}
GENERATORS = DIFFERENTIABLE | SUPPRESSING | ZERO_BORDER
GENERATORS |= {
    "cummax": cumulative("cummax"),
    "cummin": cumulative("cummin"),
    "MMCVRoiAlign": roi_align,
    "RoIAlignByLevel": lambda draw: by_level(draw, "RoIAlignByLevel", draw.rois()),
    "RoIAlignRotatedByLevel": lambda draw: by_level(
        draw, "RoIAlignRotatedByLevel", draw.rois(rotation=7), clockwise=draw.integer(0, 1)
    ),
}
ROI_OPS = [
    op
    for op in [*DIFFERENTIABLE, "MMCVRoiAlign"]
    if op not in ("MMCVCornerPool", "MMCVRotatedFeatureAlign")
]


def random_case(op, seed, dtype=np.float32, **overrides):
    draw = Draw(seed, dtype)
    vars(draw).update(overrides)
    return GENERATORS[op](draw)


def attention_of(channels, dtype):
    draw = Draw(channels, dtype)
    shape = 2, 9, 3, 2, 5
    locations, weights = draw.normal(*shape, 2) / 3 + 0.5, draw.normal(*shape) / 4
    levels = np.int64([[4, 5], [2, 3]]), np.int64([0, 20])
    return Case(ATTENTION, {}, [draw.normal(2, 26, 3, channels), *levels, locations, weights])
