from .failure import MissionFailure as MissionFailure
from .mission.satellite import Event as Event
from .mission.satellite import Satellite as Satellite
from .results.result import Result as Result
from .runner import run_scenario as run_scenario
from .scenario.reading import read_scenario as read_scenario
from .scenario.timeline import Scenario as Scenario
