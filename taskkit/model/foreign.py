"""Ask the installed tasks about published names, and about other toolkits' folders."""

import os
from pathlib import Path

from taskkit.config.registry import registries
from taskkit.errors import listing
from taskkit.foreign import Foreign, Published

MODELS = "TASKKIT_MODELS"


def published() -> dict[str, Published]:
    tasks = (registry.task for registry in registries()[0])
    return {name: model for task in tasks for name, model in task.published.items()}


def open_folder(folder: Path) -> Foreign | None:
    return next(filter(None, (each.task.open_folder(folder) for each in registries()[0])), None)


def published_folder(name: str, model: Published, key: str) -> Path:
    """Find a published model among the user's own copies, or else fetch it."""
    from taskkit.model import download  # its libraries load slowly

    if own := os.environ.get(MODELS):
        editions = filter(None, (model, published()[name], model.for_training))
        for folder in (name, *(_folder_name(edition) for edition in editions)):
            if (path := Path(own, folder).expanduser()).is_dir():
                return path
    try:
        return download.fetch_folder(name, model.address, model.files)
    except download.Failed as error:
        raise download.refusal(
            key,
            f"cannot download {name}: {error}. Try again, or put {listing([*model.files])} "
            f"from {download.web_page(model.address)} into a folder called {name}. Then name that "
            f"folder instead, or set {MODELS} to the folder that holds it.",
        ) from None


def _folder_name(model: Published) -> str:
    return model.address.partition("@")[0].rstrip("/").rpartition("/")[2]
