"""Answer the shell's request for completions. No command runs, and Paddle is not imported."""

import os
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from dataclasses import fields
from typing import Any

import argcomplete
from argcomplete.completers import FilesCompleter

from taskkit.cli import serve
from taskkit.cli.parser import build
from taskkit.config.registry import Registry, bundled_configs, installed, sole
from taskkit.errors import UserError


def complete() -> None:
    """Write the completions where argcomplete's shell hook reads them, and exit."""
    parser, commands, plugins = build()
    line = os.environ.get("COMP_LINE", "")
    words = argcomplete.split_line(line, int(os.environ.get("COMP_POINT", len(line))))[3]
    command, argument, *_ = [*words[int(os.environ["_ARGCOMPLETE"]) :], "", ""]
    with suppress(Exception):  # a plugin that is broken, or offers no parser, completes no flags
        if command in plugins:
            commands[command] = sole(installed("commands")[command], command).load().parser()
        elif command == "serve" and argument in installed("services"):
            commands[command] = ArgumentParser(
                parents=[serve.service_parser(argument)[1]], add_help=False
            )
            commands[command].add_argument("service", choices=[argument])
    for action in commands[command]._actions if command in commands else ():
        if "-o" in action.option_strings and action.dest == "overrides":
            action.completer = _keys  # type: ignore[attr-defined]
        elif action.dest.rpartition("_")[2] == "config":
            action.completer = _configs  # type: ignore[attr-defined]
        elif (command, action.dest) == ("list", "task"):
            action.choices = list(installed("tasks"))
    argcomplete.autocomplete(parser, always_complete_options=False)


def _configs(prefix: str, **_: object) -> list[str]:
    return [*bundled_configs(), *FilesCompleter(["yml", "yaml"])(prefix)]


def _keys(parsed_args: Namespace, **_: object) -> list[str]:
    """List the keys of `Global`, and those of the config and its task."""
    from taskkit.config.layers import dotted_keys, merge, read_config, section, without
    from taskkit.config.schema import parameters
    from taskkit.config.sections import Settings

    keys = [f"Global.{key.name}" for key in fields(Settings)]
    with suppress(UserError):
        if name := getattr(parsed_args, "config", None):
            config = read_config(name)[0]
            if getattr(parsed_args, "data", None):
                config = merge(config, section(config, "WithData"))
            keys += dotted_keys(without(config, ["WithData"]))
            task: Any = Registry(str(section(config, "Architecture").get("model_type"))).task
            keys += [f"Global.{key}" for key in parameters(task)]
    return [f"{key}=" for key in dict.fromkeys(keys)]
