"""The keys of the sections that the core reads itself."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import (
    Field,
    FiniteFloat,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from taskkit.cache import Cache
from taskkit.components import Builder, Kind

SECTIONS = [
    *("Global", "Architecture", "Loss", "Optimizer", "PostProcess", "Metric"),
    *("Train", "Eval", "Test", "Averaging", "Methods", "Quantization", "Callbacks", "WithData"),
    "wandb",
]

# PaddleOCR keys that are accepted, listed once and otherwise ignored.
INERT = {
    "": ["profiler_options"],
    "Global": [
        *("d2s_train_image_shape", "debug", "distributed", "infer_img", "infer_mode"),
        *("calc_epoch_interval", "character_type", "load_static_weights"),
        *("model_name", "save_inference_dir", "save_res_path"),
        *("use_gcu", "use_mlu", "use_npu", "use_xpu"),
    ],
    "wandb": ["save_dir"],
    "Train.loader": ["use_shared_memory"],
    "Eval.loader": ["use_shared_memory"],
}

_Range = tuple[FiniteFloat, FiniteFloat]


@dataclass
class Settings:
    """The keys of `Global` that every task takes. Each task adds its own."""

    epoch_num: PositiveInt | None = None
    max_steps: PositiveInt | None = None
    min_steps: PositiveInt | None = None
    max_time: str | None = None
    seed: NonNegativeInt = 0
    device: Literal["auto", "cpu", "gpu"] = "auto"
    use_gpu: bool | None = None
    engine: Literal["auto", "onnxruntime", "openvino", "tensorrt", "coreml"] = "auto"
    engine_dtype: Literal["float32", "bfloat16"] = "float32"

    eval_batch_step: PositiveInt | tuple[NonNegativeInt, PositiveInt] | None = None
    eval_batch_epoch: PositiveInt | None = None
    min_validation: NonNegativeInt | None = None
    early_stop_patience: PositiveInt | None = None
    early_stop_threshold: NonNegativeFloat = 0.0

    save_model_dir: str | None = None
    save_epoch_step: PositiveInt | None = None
    save_batch_step: PositiveInt | None = None
    keep_checkpoint_max: PositiveInt | None = None
    checkpoints: str | None = None
    resume_on_edited_data: bool = False
    pretrained_model: str | None = None
    pretrained_parts: list[str] | None = None

    print_batch_step: PositiveInt = 10
    log_smooth_window: PositiveInt = 20
    cal_metric_during_train: bool = False
    use_visualdl: bool = True
    use_wandb: bool | None = None

    cached_views: PositiveInt | None = None
    cache_disk_mb: NonNegativeInt = Cache.DEFAULT_MB

    accumulate_steps: PositiveInt = 1
    find_unused_parameters: bool = True
    use_sync_bn: bool = False
    to_static: bool = False
    use_amp: bool = False
    amp_dtype: Literal["float16", "bfloat16"] = "float16"
    amp_level: Literal["O1", "O2"] = "O1"
    amp_custom_black_list: list[str] | None = None
    amp_custom_white_list: list[str] | None = None
    scale_loss: PositiveFloat = 1024.0
    use_dynamic_loss_scaling: bool = True

    encoding: str | None = None
    input_range: _Range | Annotated[list[_Range], Field(min_length=1)] | None = None
    max_bad_ratio: Annotated[float, Field(ge=0, le=1)] = 0.05


@dataclass
class LoaderSection:
    """`Train.loader` and `Eval.loader`. Evaluation never shuffles or drops samples.

    Samples whose fields in `split_by_shape` differ in shape train as separate parts of their batch.
    """

    batch_size_per_card: PositiveInt = 1
    shuffle: bool = True
    drop_last: bool = False
    split_by_shape: list[str] = field(default_factory=list)
    num_workers: NonNegativeInt | None = None
    batch_transforms: Annotated[list[Builder], Kind("batch_transform")] = field(
        default_factory=list
    )


@dataclass
class DatasetSection:
    """The keys that every `dataset` takes besides its component's."""

    transforms: Annotated[list[Builder], Kind("transform")] = field(default_factory=list)
    holdout: Literal["train", "val"] | None = None
    limit: PositiveInt | None = None
    mix: Annotated[list[Builder], Kind("dataset")] = field(default_factory=list)
    ratio_list: list[NonNegativeFloat] | NonNegativeFloat | None = None
    mix_share: Annotated[float, Field(ge=0, lt=1)] | None = None
