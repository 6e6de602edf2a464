"""Inference folders in PaddleOCR's layout, whose hand-made graphs read `tests.lettering`."""

from pathlib import Path

import numpy as np
import onnx
import yaml
from onnx import numpy_helper, parser

DECODE = {"DecodeImage": {"channel_first": False, "img_mode": "BGR"}}
NORMALISE = {"NormalizeImage": {"mean": [0, 0, 0], "std": [1, 1, 1], "scale": "1./255."}}


def write_folder(folder, name, steps, postprocess, output, nodes, **tensors):
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    model = parser.parse_model(f"{header} g (float[n,3,h,w] x) => (float{output} y) {{ {nodes} }}")
    for key, values in tensors.items():
        array = np.array(values, np.int64 if key.startswith("at_") else np.float32)
        model.graph.initializer.append(numpy_helper.from_array(array, key))
    (folder := Path(folder)).mkdir(parents=True)
    onnx.save(model, folder / "inference.onnx")
    settings = {"Global": {"model_name": name}, "PreProcess": {"transform_ops": steps}}
    text = yaml.dump(settings | {"PostProcess": postprocess}, allow_unicode=True)
    (folder / "inference.yml").write_text(text, "utf-8")
    return str(folder)


def detector(folder, size=None, join=1):
    """Finds whatever is dark. It bridges gaps of under `join` pixels, and so gives lines."""
    resize = {"DetResizeForTest": size or {"limit_side_len": 2000, "limit_type": "max"}}
    nodes = f"""
        least = ReduceMin<axes=[1]>(x)
        dark = Less(least, half)
        ink = Cast<to=1>(dark)
        wide = MaxPool<kernel_shape=[1,{join}], pads=[0,{join // 2},0,{join // 2}]>(ink)
        gaps = Neg(wide)
        closed = MaxPool<kernel_shape=[1,{join}], pads=[0,{join // 2},0,{join // 2}]>(gaps)
        y = Neg(closed)
    """
    post = {"name": "DBPostProcess", "thresh": 0.3, "box_thresh": 0.5, "unclip_ratio": 0.1}
    steps = [DECODE, {"DetLabelEncode": None}, resize, NORMALISE, {"ToCHWImage": None}]
    return write_folder(folder, "toy_det", steps, post, "[n,1,h,w]", nodes, half=0.5)


def recogniser(folder, name="toy_rec", letters="rgb"):
    """Names the colour in a row near the top, every second column. White is a space, and black
    and padding are the blank."""
    nodes = """
        row = Gather<axis=2>(x, at_row)
        columns = Slice(row, at_start, at_end, at_axis, at_step)
        steps = Transpose<perm=[0,2,1]>(columns)
        scores = MatMul(steps, weight)
        biased = Add(scores, bias)
        size = ReduceL1<axes=[2]>(steps)
        empty = Less(size, tiny)
        padding = Cast<to=1>(empty)
        pull = Mul(padding, blank)
        logits = Add(biased, pull)
        y = Softmax<axis=2>(logits)
    """
    # Each class has one colour, and its logit falls with the distance from that.
    colours = np.array([(0, 0, 0), (0, 0, 200), (0, 160, 0), (200, 0, 0), (255, 255, 255)])
    points = colours / 127.5 - 1
    weight, bias = 8 * points.T, -4 * (points**2).sum(axis=1)
    tensors = {"at_row": 3, "at_start": [0], "at_end": [1 << 20], "at_axis": [2], "at_step": [2]}
    steps = [DECODE, {"RecResizeImg": {"image_shape": [3, 18, 64]}}]
    post = {"name": "CTCLabelDecode", "character_dict": list(letters)}
    tensors |= {"weight": weight, "bias": bias, "tiny": 1e-3, "blank": [50, 0, 0, 0, 0]}
    return write_folder(folder, name, steps, post, "[n,t,5]", nodes, **tensors)


def classifier(folder, name, labels, resize):
    """Picks the class of the darkest side: bottom, then for four classes left, top and right."""
    sides = np.zeros((4, 2, 2))
    sides[0, 1], sides[1, :, 0], sides[2, 0], sides[3, :, 1] = [-200] * 4
    nodes = """
        grey = ReduceMean<axes=[1]>(x)
        quarters = AveragePool<kernel_shape=[4,4], strides=[4,4]>(grey)
        flat = Flatten(quarters)
        logits = MatMul(flat, weight)
        y = Softmax<axis=1>(logits)
    """
    weight = sides.reshape(4, 4)[:: 4 // len(labels)].T
    post = {"Topk": {"topk": 1, "label_list": labels}}
    steps = [*resize, NORMALISE, {"ToCHWImage": None}]
    return write_folder(folder, name, steps, post, f"[n,{len(labels)}]", nodes, weight=weight)
