"""torchvision's detectors with random weights, and their exports."""

import copy
import warnings
from functools import partial

import torch
import torchvision

from ortops import export as ops


def small_backbone():
    body = torchvision.models.resnet.ResNet(torchvision.models.resnet.BasicBlock, [1] * 4)
    layers = {f"layer{level + 1}": str(level) for level in range(4)}
    with_fpn = torchvision.models.detection.backbone_utils.BackboneWithFPN
    return with_fpn(body, layers, [64, 128, 256, 512], 16)


def small_mask_rcnn(**settings):
    mask_rcnn = torchvision.models.detection.MaskRCNN
    return mask_rcnn(small_backbone(), 4, box_detections_per_img=10, **settings)


def fit_batch_norms(model, images):
    """With their initial statistics, the features would vanish."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model.backbone.train()(model.transform.normalize(images))


def detector(name, image, proposals):
    torch.manual_seed(0)
    stock = partial(torchvision.models.get_model, name, weights_backbone=None)
    model = (small_mask_rcnn if name == "small_mask_rcnn" else stock)(
        min_size=image.shape[1],
        max_size=image.shape[2],
        rpn_score_thresh=0,
        rpn_post_nms_top_n_test=proposals,
    )
    fit_batch_norms(model, image[None])
    with torch.no_grad():
        # Spreads the scores, so that a few pass the threshold.
        classifier, logits = model.roi_heads.box_predictor.cls_score, []
        with classifier.register_forward_hook(lambda *call: logits.append(call[-1])):
            model.eval()([image])
        spread = 0.6 / (logits[0] - logits[0].mean(0)).std()
        classifier.bias.copy_((classifier.bias - logits[0].mean(0)) * spread)
        classifier.weight *= spread
    return model.eval()


def with_our_poolers(model):
    model = copy.deepcopy(model)
    for name in ("box_roi_pool", "mask_roi_pool"):
        if theirs := getattr(model.roi_heads, name):
            settings = theirs.featmap_names, theirs.output_size, theirs.sampling_ratio
            setattr(model.roi_heads, name, ops.MultiScaleRoIAlign(*settings))
    return model


def export(model, image, path):
    """As they are, torchvision's detectors support only the TorchScript exporter."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model, ([image],), path, dynamo=False, opset_version=17, input_names=["image"]
        )
