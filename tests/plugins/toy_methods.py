"""A method for the toy task, as a plugin would write one."""

import paddle

import taskkit


class Adapter(taskkit.Method):
    """Trains a new layer after the backbone, which is frozen, and keeps that layer small."""

    def __init__(self, penalty: float = 0.1, frozen: tuple[str, ...] = ("backbone.0",)):
        self.penalty, self.frozen = penalty, frozen

    def edit_network(self, model, job):
        edit = {"width": model.head.weight.shape[0]}
        self.replay_edit(model, edit)
        return edit

    @staticmethod
    def replay_edit(model, edit):
        model.backbone.add_sublayer("adapter", paddle.nn.Linear(edit["width"], edit["width"]))

    def extra_losses(self, model, outputs, batch):
        return {"size": self.penalty * model.backbone.adapter.weight.square().sum()}


class Clip:
    """A plain class, which edits nothing."""

    def after_step(self, model):
        model.head.weight.set_value(model.head.weight.clip(-0.01, 0.01))
