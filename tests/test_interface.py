"""What a release promises. A line of interface.txt may be added or extended, but never lost."""

import ast
import dataclasses
import inspect
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import get_args

import click
import pytest

PACKAGES = ["shared", "flight", "ground", "ground.bayes", "hil"]
PINNED = Path(__file__).with_name("interface.txt")


def signature(function):
    """Without annotations, and without defaults whose text is not stable."""

    def plain(parameter):
        simple = parameter.default is parameter.empty or isinstance(
            parameter.default, int | float | str | None | tuple
        )
        return parameter.replace(annotation=parameter.empty, default=parameter.default if simple else ...)

    parameters = inspect.signature(function).parameters
    return str(inspect.Signature([plain(each) for name, each in parameters.items() if name[0] != "_"]))


def assigned_attributes(cls):
    nodes = ast.walk(ast.parse(inspect.getsource(cls)))
    stores = (node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
    return {node.attr for node in stores if ast.unparse(node.value) == "self"}


def names(package):
    module = import_module(f"orbayes.{package}")
    for name in module.__all__:
        value, title = getattr(module, name), f"{module.__name__}.{name}"
        if not inspect.isclass(value):
            yield title + (signature(value) if callable(value) else f" = {value!r}")
            continue
        ours = [base for base in value.__mro__ if base.__module__.startswith("orbayes")]
        yield title + (signature(value.__init__) if any("__init__" in vars(base) for base in ours) else "")
        members = {key for base in ours for key in (*vars(base), *assigned_attributes(base))}
        members |= set(getattr(value, "model_fields", ()))
        members |= (
            {field.name for field in dataclasses.fields(value)} if dataclasses.is_dataclass(value) else set()
        )
        for key in sorted(
            key for key in members if not key.startswith(("_", "model_config", "set_score_request"))
        ):
            member = getattr(value, key, None)
            if ":meta private:" not in (inspect.getdoc(member) or ""):
                yield f"{title}.{key}" + (signature(member) if callable(member) else "")


def flags(package):
    program = import_module(f"orbayes.{package}.commands").main
    context = click.Context(program)
    for name in program.list_commands(context):
        for parameter in program.get_command(context, name).params:
            shown = (
                "/".join(parameter.opts)
                if isinstance(parameter, click.Option)
                else parameter.human_readable_name
            )
            choices = "|".join(getattr(parameter.type, "choices", ()))
            yield f"{program.name} {name} {shown} {choices}{' (required)' * parameter.required}".strip()


def interface():
    commands = [line for package in ("ground", "flight", "hil") for line in flags(package)]
    return [line for package in PACKAGES for line in names(package)] + commands


def test_the_public_names_signatures_and_flags_are_the_pinned_ones():
    assert interface() == PINNED.read_text().splitlines()


def classes_in(annotation):
    yield from [annotation] if inspect.isclass(annotation) else ()
    for part in get_args(annotation):
        yield from classes_in(part)


def test_public_functions_return_public_types():
    modules = [import_module(f"orbayes.{package}") for package in PACKAGES]
    public = [getattr(module, name) for module in modules for name in module.__all__]
    methods = [
        member
        for value in filter(inspect.isclass, public)
        for name, member in inspect.getmembers(value, inspect.isroutine)
        if name[0] != "_" and ":meta private:" not in (inspect.getdoc(member) or "")
    ]
    private = [
        (function.__name__, kind.__name__)
        for function in (*public, *methods)
        for kind in classes_in(getattr(function, "__annotations__", {}).get("return"))
        if kind.__module__.startswith("orbayes") and kind not in public
    ]
    assert not private


@pytest.mark.parametrize("package", ["ground", "flight", "hil"])
def test_help_for_every_command_answers_without_torch(package):
    script = f"""
import sys
from orbayes.{package}.commands import main
for command in ([], *([name] for name in main.list_commands(None))):
    main([*command, "--help"], standalone_mode=False)
assert not {{"torch", "rasterio", "onnxruntime"}} & set(sys.modules)
"""
    assert "Usage:" in subprocess.check_output([sys.executable, "-c", script], text=True)


if __name__ == "__main__":
    PINNED.write_text("\n".join(interface()) + "\n")
