"""Coverage-guided fuzzing of the core's parsers, with checksums bypassed: ``make fuzz``."""

import click

from rigs.fuzzing import SEEDS, fuzz


@click.command()
@click.argument("parsers", nargs=-1, type=click.Choice(list(SEEDS)))
@click.option("--seconds", default=600, show_default=True, help="For each parser.")
def main(parsers: tuple[str, ...], seconds: int) -> None:
    for parser in parsers or SEEDS:
        click.echo(f"{parser}: {fuzz(parser, f'-max_total_time={seconds}')}")


if __name__ == "__main__":
    main()
