"""Write an inference folder that PaddleOCR 3 and RapidOCR load, and say how they do."""

import copy
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import yaml

from taskkit import Arrays, Batch, Context, ExportFormat, Node, UserError, listing
from taskkit_plugins.vision.paddleocr.folder import ONNX_GRAPH, SETTINGS

if TYPE_CHECKING:
    from taskkit_plugins.vision.paddleocr.graph import Wrapper

_GREY = np.array([[0.114, 0.587, 0.299]])
_MIXES = {"BGR": np.eye(3), "RGB": np.eye(3)[::-1], "GRAY": _GREY.repeat(3, axis=0)}
_LONGEST_LINE, _USUAL_WIDTH = 3200, 320
_SIXTEEN_BITS = [0, 65535]
"""A model with this range sees a deep image as it sees that image saved in 8 bits."""

# Left to themselves, both also turn, resize or pad the page, and RapidOCR drops doubtful text.
_PADDLEOCR: Node = {"engine": "onnxruntime", "use_doc_orientation_classify": False}
_PADDLEOCR |= {"use_doc_unwarping": False, "use_textline_orientation": False}
_RAPIDOCR: Node = {"Global.use_cls": False, "Global.use_preprocess_img": False}
_RAPIDOCR |= {"Global.use_vertical_padding": False, "Global.text_score": 0}
_LONG_SIDE = """\
class LongSideOCR(RapidOCR):  # no setting of RapidOCR's enlarges a page by its long side
    def detect_and_crop(self, page, record):
        detector, (short, long) = self._load_det_model(), sorted(page.shape[:2])
        detector.limit_type = 'max' if long > {side} else 'min'
        detector.limit_side_len = {side} if long > {side} else {side} * short / long
        return super().detect_and_crop(page, record)
"""


class _Export(ExportFormat):
    """Writes a graph that takes B, G and R, as both toolkits give them, and gives probabilities."""

    _role: ClassVar[str]
    _decoder: ClassVar[str]
    _steps: ClassVar[list[str]]

    def __init__(self, transforms: list[Any], postprocess: Any, shared: Mapping[str, Any]) -> None:
        super().__init__(transforms, postprocess, shared)
        if (name := type(postprocess).__name__) != self._decoder:
            raise UserError(
                f"PaddleOCR 3 and RapidOCR decode only with {self._decoder}, and this model needs "
                f"{name}. Train one that does."
            )
        names = [name for step in transforms if (name := type(step).__name__) != "KeepKeys"]
        if names != self._steps:
            raise UserError(
                f"PaddleOCR 3 and RapidOCR prepare an image only by {', '.join(self._steps)}, and "
                f"this model does by {', '.join(names)}. Set Eval.dataset.transforms with -o."
            )
        self._notes: list[str] = []
        if (depth := list(shared.get("input_range") or ())) == _SIXTEEN_BITS:
            self._notes.append("Both toolkits need images of 8 bits. Convert any of 16 first.")
        elif depth:
            raise UserError(
                f"this model scales its pixels from {depth}, which PaddleOCR 3 and RapidOCR "
                "cannot. Train it on images of 8 bits."
            )
        self._mix = _MIXES[transforms[0].img_mode]
        self._resize = transforms[1]
        self._subclass = ""

    def write(self, graph: Path, folder: Path) -> None:
        import onnxruntime

        from taskkit_plugins.vision.paddleocr.graph import Wrapper

        wrapper = Wrapper(graph)
        free = wrapper.sizes[3:] if self._role == "rec" else wrapper.sizes[2:]
        if not wrapper.is_simple or any(free):
            raise UserError(
                "PaddleOCR 3 and RapidOCR need a network with one output and one input, an image "
                "of any size, and this one is not. Export it with --format onnx."
            )
        self._wrap(wrapper, folder / ONNX_GRAPH)
        steps, postprocess = self._settings()
        steps = [{"DecodeImage": {"channel_first": False, "img_mode": "BGR"}}, *steps]
        settings = {"Global": {"model_name": self._name}, "PreProcess": {"transform_ops": steps}}
        settings["PostProcess"] = {"name": self._decoder} | postprocess
        text = yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
        (folder / SETTINGS).write_text(text, "utf-8")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            folder / ONNX_GRAPH, options, ["CPUExecutionProvider"]
        )

    def _run(self, images: np.ndarray) -> np.ndarray:
        """Run the written graph on the B, G and R that the network's input stands for."""
        colours = np.einsum("cn,bnhw->bchw", np.linalg.pinv(self._mix), images)
        name = self._session.get_inputs()[0].name
        return self._session.run(None, {name: colours.astype(np.float32)})[0]

    def usage(self, folder: Path) -> str:
        role, other = self._role, {"det": "recogniser", "rec": "detector"}[self._role]
        paddleocr, rapidocr = self._arguments(folder)
        reader = "LongSideOCR" if self._subclass else "RapidOCR"
        notes = "".join(f"# {line}\n" for note in self._notes for line in textwrap.wrap(note, 96))
        return (
            "# In PaddleOCR 3.7\nfrom paddleocr import PaddleOCR\n"
            f"{_assignment(role, paddleocr | _PADDLEOCR)}\n"
            f"ocr = PaddleOCR(**{role})  # or, with an exported {other}: PaddleOCR(**det | rec)\n\n"
            "# In RapidOCR 3.10\nfrom rapidocr import RapidOCR\n"
            f"{_assignment(role, rapidocr | _RAPIDOCR)}\n{self._subclass}"
            f"ocr = {reader}(params={role})  # or, with an exported {other}: params=det | rec\n\n"
            f"{notes}"
        ).rstrip()

    @property
    def _name(self) -> str:
        """Name one of PaddleOCR's own models, as it accepts no others, whatever the network."""
        return f"PP-OCRv6_small_{self._role}"

    def _wrap(self, wrapper: "Wrapper", path: Path) -> None:
        raise NotImplementedError

    def _settings(self) -> tuple[list[Node], Node]:
        """Give the steps after decoding, and the post-processor's keys."""
        raise NotImplementedError

    def _arguments(self, folder: Path) -> tuple[Node, Node]:
        """Give those of PaddleOCR, and those of RapidOCR."""
        raise NotImplementedError


class DetectorExport(_Export):
    """A DB detector for PaddleOCR 3 and RapidOCR."""

    _role, _decoder = "det", "DBPostProcess"
    _steps = ["DecodeImage", "DetResizeForTest", "NormalizeImage", "ToCHWImage"]

    def __init__(self, transforms: list[Any], postprocess: Any, shared: Mapping[str, Any]) -> None:
        super().__init__(transforms, postprocess, shared)
        if postprocess.box_type != "quad":
            raise UserError(
                "PaddleOCR 3 and RapidOCR read only from rectangles. Add -o "
                "PostProcess.box_type=quad."
            )
        if transforms[0].img_mode == "GRAY":
            raise UserError(
                "this detector takes grey pages, and PaddleOCR 3 and RapidOCR give it colours. If "
                "your pages are grey already, add -o "
                "Eval.dataset.transforms.DecodeImage.img_mode=BGR."
            )
        gain, offset = (self._mix @ each for each in (transforms[2].gain, transforms[2].offset))
        self._normal = {"mean": -offset / gain / 255, "std": 1 / gain / 255}
        self._normal = {key: values.round(6).tolist() for key, values in self._normal.items()}
        keys = "thresh box_thresh unclip_ratio max_candidates use_dilation score_mode"
        self._boxes = {key: getattr(postprocess, key) for key in keys.split()}

        resize = self._resize
        side = max(resize.image_shape or [resize.resize_long or resize.limit_side_len or 736])
        scales = resize.image_shape or resize.resize_long
        self._limit = {"limit_side_len": side}
        self._limit["limit_type"] = "resize_long" if scales else resize.limit_type
        if self._limit["limit_type"] == "resize_long":
            self._subclass = _LONG_SIDE.format(side=side)
        if resize.image_shape:
            self._notes.append(
                "RapidOCR cannot resize a page to image_shape, so its boxes will differ. It keeps "
                f"the page's proportions, with a long side of {side}."
            )

    def _wrap(self, wrapper: "Wrapper", path: Path) -> None:
        wrapper.save(path, wrapper.network(wrapper.mixed(wrapper.x, self._mix)), 4, {})

    def _settings(self) -> tuple[list[Node], Node]:
        size, shape = self._limit, self._resize.image_shape
        if shape:
            size = {"image_shape": list(shape), "keep_ratio": self._resize.keep_ratio}
        normalize = self._normal | {"scale": 1 / 255, "order": "hwc"}
        steps: list[Node] = [
            {"DetResizeForTest": size},
            {"NormalizeImage": normalize},
            {"ToCHWImage": None},
        ]
        return steps, self._boxes

    def _arguments(self, folder: Path) -> tuple[Node, Node]:
        overridden = {key: self._boxes[key] for key in ("thresh", "box_thresh", "unclip_ratio")}
        paddleocr = {
            "text_detection_model_name": self._name,
            "text_detection_model_dir": str(folder),
        }
        paddleocr |= {f"text_det_{key}": v for key, v in (self._limit | overridden).items()}
        rapidocr = (
            {"model_path": str(folder / ONNX_GRAPH)} | self._limit | self._normal | self._boxes
        )
        rapidocr["limit_type"] = "min" if rapidocr["limit_type"] == "min" else "max"
        return paddleocr, {f"Det.{key}": value for key, value in rapidocr.items()}

    def compare(self, batch: Batch, outputs: Arrays) -> tuple[Arrays, Arrays]:
        return outputs, {"maps": self._run(batch["image"])}


class RecogniserExport(_Export):
    """A CTC recogniser for PaddleOCR 3 and RapidOCR.

    Both pad a line only up to one width. Where taskkit usually pads more, the graph pads anew.
    """

    _role, _decoder, _steps = "rec", "CTCLabelDecode", ["DecodeImage", "RecResizeImg"]

    def __init__(self, transforms: list[Any], postprocess: Any, shared: Mapping[str, Any]) -> None:
        super().__init__(transforms, postprocess, shared)
        resize, characters = self._resize, postprocess.characters
        if not resize.padding:
            raise UserError(
                "this model stretches a line to its width, and PaddleOCR 3 and RapidOCR pad it. "
                "Train it with RecResizeImg's padding."
            )
        if breaks := [repr(entry) for entry in characters if f"{entry}\n".splitlines() != [entry]]:
            raise UserError(
                f"RapidOCR would take the dictionary's {listing(breaks, 3)} for the end of a line. "
                "Train without it."
            )
        self._has_space = characters[-1] == " "  # both append one to what is listed
        self._listed = list(characters[:-1] if self._has_space else characters)
        channels, height, width = resize.image_shape
        self._mix = _GREY @ self._mix if channels == 1 else self._mix
        often_widens = resize.max_squeeze == 1 and width < _USUAL_WIDTH
        self._repads = resize.margin is not None or often_widens
        self._shape = [3, height, _USUAL_WIDTH if self._repads else width]
        if not self._repads and resize.max_squeeze != 1:
            self._notes.append(
                f"taskkit squeezes a line that is over {width / height:.3g} times as wide as high, "
                "and these two do not, so they may read it differently."
            )

    @property
    def _name(self) -> str:
        """Name an Arabic model for right-to-left text, as PaddleOCR goes by the name."""
        is_rtl = self.postprocess.text_direction == "rtl"
        return "arabic_PP-OCRv5_mobile_rec" if is_rtl else super()._name

    def _wrap(self, wrapper: "Wrapper", path: Path) -> None:
        image = wrapper.repadded(wrapper.x, self._widths()) if self._repads else wrapper.x
        logits = wrapper.network(wrapper.mixed(image, self._mix))
        if not self._has_space:
            logits = wrapper.with_unused_class(logits)
        if self._repads:
            logits = wrapper.with_steps_of(logits, wrapper.x, image)
        listed = "".join(f"{entry}\n" for entry in self._listed)
        wrapper.save(path, wrapper.add("Softmax", logits, axis=2), 3, {"character": listed})

    def _widths(self) -> list[int]:
        """Find the width that the model's own transform gives a line of each length."""
        resize, ctx = copy.copy(self._resize), Context(np.random.default_rng(0), "predict")
        resize.image_shape = 3, 1, resize.image_shape[2]
        lines = (np.zeros((1, max(n, 1), 3), np.uint8) for n in range(_LONGEST_LINE + 1))
        return [resize({"image": line}, ctx)["image"].shape[2] for line in lines]

    def _settings(self) -> tuple[list[Node], Node]:
        return [{"RecResizeImg": {"image_shape": self._shape}}], {"character_dict": self._listed}

    def _arguments(self, folder: Path) -> tuple[Node, Node]:
        # One line at a time, since a batch is padded to its longest.
        paddleocr = {"model_name": self._name, "model_dir": str(folder), "batch_size": 1}
        rapidocr: Node = {"model_path": str(folder / ONNX_GRAPH), "rec_img_shape": self._shape}
        rapidocr |= {"rec_batch_num": 1}
        if self.postprocess.text_direction == "rtl":
            rapidocr["lang_type"] = "arabic"
        return (
            {f"text_recognition_{key}": value for key, value in paddleocr.items()},
            {f"Rec.{key}": value for key, value in rapidocr.items()},
        )

    def compare(self, batch: Batch, outputs: Arrays) -> tuple[Arrays, Arrays]:
        images, logits = batch["image"], outputs["logits"]
        more = max(self._shape[2] - images.shape[3], 0)
        found = self._run(np.pad(images, [(0, 0), (0, 0), (0, 0), (0, more)]))
        odds = np.exp(logits - logits.max(axis=2, keepdims=True))
        expected = odds / odds.sum(axis=2, keepdims=True)
        return {"probs": expected}, {"probs": found[:, : logits.shape[1], : logits.shape[2]]}


def _assignment(name: str, values: Node) -> str:
    """Write a dict as Python, with as many entries on a line as fit."""
    lines = [f"{name} = {{", "   "]
    for key, value in values.items():
        entry = f" {key!r}: {value!r},"
        if len(lines[-1] + entry) > 96 and lines[-1].strip():
            lines.append("   ")
        lines[-1] += entry
    return "\n".join([*lines, "}"])
