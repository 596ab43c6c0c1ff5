"""Detectors as their own libraries build them, with random weights, and no node of ours."""

import warnings

import torch
import torchvision
from torch import nn


class Predictions(nn.Module):
    def __init__(self, model, **inputs):
        super().__init__()
        self.model, self.inputs = model, inputs

    def forward(self, image):
        found = self.model(pixel_values=image, **self.inputs)
        return found.logits[..., :6], found.pred_boxes


def randomised(model, image):
    """Offsets and weights start at zero, and batch norms unfitted, which would hide a fault."""
    for name, parameter in model.named_parameters():
        if name.endswith(("sampling_offsets.weight", "attention_weights.weight")):
            nn.init.normal_(parameter, std=parameter.shape[1] ** -0.5)
    model.eval()
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.train().momentum = 1.0
    with torch.no_grad():
        model(image)
    return model.eval()


def transformer(name, image, small=True):
    """One of transformers' Deformable DETR, RT-DETR, RT-DETRv2, D-FINE and Grounding DINO."""
    import transformers

    torch.manual_seed(0)
    resnet = (
        {"embedding_size": 8, "hidden_sizes": [8, 16, 32, 32], "depths": [1] * 4} if small else {}
    )
    settings, inputs = {}, {}
    if small:
        settings = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "num_queries": 20}
        settings |= {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    if name == "DeformableDetr":
        settings["backbone_config"] = transformers.ResNetConfig(out_indices=[2, 3, 4], **resnet)
    elif name == "GroundingDino":
        swin = {"embed_dim": 8, "depths": [1] * 4, "num_heads": [1] * 4, "window_size": 4}
        bert = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        settings["backbone_config"] = transformers.SwinConfig(out_indices=[2, 3, 4], **swin)
        settings["text_config"] = transformers.BertConfig(intermediate_size=16, **bert)
        inputs = {"input_ids": torch.tensor([[101, 500, 1012, 600, 1012, 102]])}
    else:
        settings["backbone_config"] = transformers.RTDetrResNetConfig(
            out_indices=[2, 3, 4], **resnet
        )
        settings |= {"decoder_n_points": [3, 6, 3]} if name == "DFine" else {}
        if small:
            settings |= {"encoder_in_channels": [16, 32, 32], "decoder_in_channels": [32] * 3}
            settings |= {"encoder_hidden_dim": 32}
    config = getattr(transformers, f"{name}Config")(**settings)
    model = getattr(transformers, f"{name}ForObjectDetection")(config)
    return randomised(Predictions(model, **inputs), image)


class Dcn(nn.Module):
    """DCNv2 in the place of a convolution."""

    def __init__(self, plain):
        super().__init__()
        sizes = plain.kernel_size, plain.stride, plain.padding
        self.offsets = nn.Conv2d(plain.in_channels, 27, *sizes)
        self.conv = torchvision.ops.DeformConv2d(
            plain.in_channels, plain.out_channels, *sizes, bias=False
        )

    def forward(self, x):
        offsets, mask = self.offsets(x).split([18, 9], dim=1)
        return self.conv(x, offsets, mask.sigmoid())


def resnet_with_dcn(image, blocks=(3, 4, 6, 3)):
    torch.manual_seed(0)
    model = torchvision.models.ResNet(torchvision.models.resnet.Bottleneck, blocks)
    for block in [*model.layer2, *model.layer3, *model.layer4]:
        block.conv2 = Dcn(block.conv2)
    return randomised(model, image)


def export(model, image, path, dynamo, dynamic=False):
    """For a model that takes a batch of images."""
    settings = {"opset_version": 19 if dynamo else 17}
    if dynamic and dynamo:
        settings["dynamic_shapes"] = (dict.fromkeys([0, 2, 3], torch.export.Dim.AUTO),)
    elif dynamic:
        settings["dynamic_axes"] = {"image": [0, 2, 3]}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model, (image,), path, dynamo=dynamo, input_names=["image"], verbose=False, **settings
        )
