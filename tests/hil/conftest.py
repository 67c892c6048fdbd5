import pytest

from orbayes.hil import read_scenario, run_scenario
from tests.hil.fields import write_mission_files

# One pass an hour, of ten minutes, from ten past.
HEAD = 'model = "old.orb"\nduration = "2h"\n'
PASSES = '\n[passes]\nfirst = "10min"\nevery = "1h"\nlength = "10min"\n'


@pytest.fixture(scope="session")
def mission_files(tmp_path_factory):
    return write_mission_files(tmp_path_factory.mktemp("mission"))


@pytest.fixture
def scenario_file(mission_files, tmp_path):
    """Writes a scenario beside links to the two models, the scene and its labels."""
    for file in mission_files.iterdir():
        (tmp_path / file.name).symlink_to(file)

    def write(text, head=HEAD):
        (tmp_path / "scenario.toml").write_text(head + text + PASSES * ("[passes]" not in text))
        return tmp_path / "scenario.toml"

    return write


@pytest.fixture
def fly(scenario_file, tmp_path):
    def fly(text, head=HEAD, **target):
        return run_scenario(
            read_scenario(scenario_file(text, head), **target), tmp_path / "out", overwrite=True
        )

    return fly
