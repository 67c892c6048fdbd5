"""``orbayes train``"""

from pathlib import Path
from typing import Any

import click

from orbayes.ground.bayes.choices import METHODS
from orbayes.ground.commands.options import label_options, scene_options
from orbayes.ground.scenes.options import LabelOptions, SceneOptions
from orbayes.shared.cli.options import OUTPUT, PATH, SIZE, finish, overwrite_option


@click.command()
@click.argument("scenes", metavar="SCENE...", type=PATH, nargs=-1)
@click.option("--labels", type=PATH, multiple=True, help="Labels: one file for all scenes, or one for each.")
@click.option("--out", metavar="RUN", type=OUTPUT, help="The folder to write. Required, except in a dry run.")
@click.option(
    "--starter",
    is_flag=True,
    help="Learn five classes for --sensor from physics alone, or add cloud and shadow to those of scenes.",
)
@click.option("--validation", type=PATH, multiple=True, help="Labels to validate on and never to learn.")
@click.option(
    "--method", type=click.Choice(METHODS, case_sensitive=False), help="The teacher.  [default: stabilised]"
)
@click.option(
    "--density",
    type=click.FloatRange(0, 1, min_open=True),
    help="The flown weights, as a share of the teacher's.  [default: at most 0.03]",
)
@click.option(
    "--no-context", "context", flag_value="never", default=None, help="Give the network each pixel alone."
)
@click.option("--recipe", "recipe_path", type=PATH, help="Finer choices, in TOML. Flags override it.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), help="The same seed gives the same models.")
@click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu", show_default=True)
@click.option("--memory", type=SIZE, default="512MiB", show_default=True, help="For the training pixels.")
@click.option("--dry-run", is_flag=True, help="Show the usable labels of each class, and train nothing.")
@scene_options
@label_options
@overwrite_option
def train(
    scenes: tuple[Path, ...],
    labels: tuple[Path, ...],
    out: Path | None,
    starter: bool,
    validation: tuple[Path, ...],
    recipe_path: Path | None,
    device: str,
    memory: int,
    dry_run: bool,
    scene_options: SceneOptions,
    label_options: LabelOptions,
    overwrite: bool,
    **flags: Any,
) -> None:
    """Train flight models from scenes and labels, from spectral libraries, or from a camera file alone.

    RUN gets sparse.orb and student.orb, which fly, both again as ONNX, checkpoints, metrics.json and
    report.html. If training is stopped, the same command goes on from its last finished stage.
    """
    if out is None and not dry_run:
        raise click.UsageError("Missing option '--out'.")
    if not scenes and (labels or validation or not starter or not scene_options.sensor):
        raise click.UsageError(
            "Missing argument 'SCENE...'. Without scenes and labels, give --starter and --sensor."
        )
    from orbayes.ground.dataset.loading import load_training_set
    from orbayes.ground.dataset.simulated import starter_training_set, with_weather
    from orbayes.ground.report.account import format_account, label_account
    from orbayes.ground.training.budget import Budget
    from orbayes.ground.training.recipe import default_recipe, read_recipe, starter_recipe
    from orbayes.ground.training.run import check_run_writable

    recipe = default_recipe() if scenes else starter_recipe()
    recipe = read_recipe(recipe_path, recipe) if recipe_path else recipe
    recipe = recipe.changed(**{name: value for name, value in flags.items() if value is not None})
    if out and not dry_run:
        check_run_writable(out, overwrite=overwrite)
    if scenes:
        training_set = load_training_set(
            scenes,
            labels,
            validation=validation,
            scene_options=scene_options,
            label_options=label_options,
            merge=recipe.classes.merge or None,
            weights=recipe.classes.weights or None,
            seed=recipe.seed,
            memory=memory,
        )
        training_set = with_weather(training_set, seed=recipe.seed) if starter else training_set
    else:
        training_set = starter_training_set(str(scene_options.sensor), seed=recipe.seed)
    Budget.of(training_set.description, recipe)
    if out is None or dry_run:
        finish(label_account(training_set), format_account(training_set))
        return
    click.echo(format_account(training_set), err=True)

    from orbayes.ground.inspection import describe_run
    from orbayes.ground.training import pipeline

    pipeline.train(training_set, out, recipe, device=device, overwrite=overwrite)
    metrics, summary = describe_run(out)
    if training_set.is_simulated:
        summary += "\nThe pixels were simulated, so scores on them are no forecast."
    finish({"run": out, **metrics}, f"{summary}\nReport: {out / 'report.html'}")
