"""Choose and open the models that a reader chains."""

from collections.abc import Mapping, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import taskkit
from taskkit import UserError, listing
from taskkit_plugins.vision.text import ANGLES

ROLES = {"det": "a text detector", "rec": "a text recogniser", "cls": "a text direction classifier"}
DETECTOR, RECOGNISER = "PP-OCRv6_small_det", "PP-OCRv6_small_rec"

# By the prefix of a PP-OCRv5 recogniser: the scripts, codes and names that choose it.
_LANGUAGES = {
    "": """
        latin chinese japanese english french german ch chinese_cht japan zh ja en af az bs ca cs cy
        da de es et eu fi fr ga gl hr hu id is it la lb lt lv mi ms mt nl no oc pl pt qu rm ro
        rs_latin sk sl sq sv sw tl tr uz vi
    """,
    "korean": "korean hangul ko",
    "eslav": "eslav russian ukrainian belarusian ru uk be",
    "cyrillic": "cyrillic rs_cyrillic bg kk ky mk mn tg tt",
    "arabic": "arabic persian urdu ar fa ps sd ug ur",
    "devanagari": "devanagari hindi hi mr ne sa",
    "th": "thai th",
    "el": "greek el",
    "te": "telugu te",
    "ta": "tamil ta",
}
_SCRIPTS = "latin chinese japanese korean cyrillic arabic devanagari thai greek telugu tamil"


def choose_models(det: Any, rec: Any, cls: Any, lang: str | None) -> dict[str, Any]:
    """Give the model for each role that is filled, with the published ones as defaults."""
    if lang and rec:
        raise UserError("--lang and --rec each choose the recogniser. Keep one of them.")
    rec = rec or (recogniser_for(lang) if lang else RECOGNISER)
    return {"det": det or DETECTOR, "rec": rec} | ({"cls": cls} if cls else {})


def recogniser_for(lang: str) -> str:
    """Name the published recogniser for a script or a language, such as `ru` or `pt-BR`."""
    for spelling in lang.lower(), lang.lower().replace("_", "-").partition("-")[0]:
        for prefix, names in _LANGUAGES.items():
            if spelling in names.split():
                return f"{prefix}_PP-OCRv5_mobile_rec" if prefix else RECOGNISER
    raise UserError(
        f"--lang {lang}: no published recogniser is listed for this. Give a two-letter code, or a "
        f"script: {listing(_SCRIPTS.split())}. For another script, train one and pass it as --rec."
    )


def split_overrides(
    overrides: Sequence[str] | Mapping[str, Any], roles: Sequence[str]
) -> dict[str, Any]:
    """Divide overrides between the models: `det.A.b` is for that one, and `Global.b` for all."""
    overrides, owners = [overrides] if isinstance(overrides, str) else overrides, {}
    for key in overrides:
        first, _, rest = key.partition(".")
        if first not in ("Global", *roles):
            raise UserError(
                f"-o {key}: start the key with its model ({listing(roles)}), as in "
                "det.PostProcess.thresh=0.5. Put inputs before -o, and an output after --out."
            )
        owners[key] = dict.fromkeys(roles, key) if first == "Global" else {first: rest}
    own = {role: {key: of[role] for key, of in owners.items() if role in of} for role in roles}
    if isinstance(overrides, Mapping):
        return {role: {new: overrides[old] for old, new in own[role].items()} for role in roles}
    return {role: [*own[role].values()] for role in roles}


def open_model(role: str, model: Any, config: Any = None, **options: Any) -> Any:
    """Load `model` as `taskkit.load` does, unless that gave it, and check that it fits its role."""
    predictor = model if hasattr(model, "predict") else _load(role, model, config, options)
    if predictor is model and (config or options.get("overrides")):
        raise UserError(
            f"The {role} model is loaded already, so no config or override can change it. Give "
            "those to taskkit.load, or pass the model's name."
        )
    kind = type(predictor.task)
    tasks = entry_points(group="taskkit.tasks")
    target = f"{kind.__module__}:{kind.__name__}"
    task = next((one.name for one in tasks if one.value == target), kind.__name__)
    named = f"--{role}" if predictor is model else f"--{role} {model}"
    if task != role:
        remedy = f"Pass it as --{task}." if task in ("det", "rec") else "Name another."
        raise UserError(
            f"{named}: this model's task is {task}, and --{role} needs {ROLES[role]}. {remedy}"
        )
    if role == "cls" and not set(ANGLES).issuperset(classes := predictor.derived["classes"]):
        raise UserError(
            f"{named}: its classes are {listing(classes, 5)}, and --cls needs angles out of "
            "0, 90, 180 and 270. Train one with cls_mv3.yml."
        )
    return predictor


def _load(role: str, model: Any, config: Any, options: Mapping[str, Any]) -> Any:
    is_config = Path(model).suffix.lower() in (".yml", ".yaml")
    if is_config and config:
        raise UserError(
            f"--{role} {model}: name the weights here, and the config in --{role}-config."
        )
    try:
        return taskkit.load(*((None, model) if is_config else (model, config)), **options)
    except UserError as error:
        # The core's remedies name the options of commands that have one model.
        message = str(error).removeprefix("MODEL: ").replace("-c CONFIG", f"--{role}-config CONFIG")
        message = message.replace("-o Global.checkpoints", f"-o {role}.Global.checkpoints")
        raise UserError(f"--{role}: {message}") from None
