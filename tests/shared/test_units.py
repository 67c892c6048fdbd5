import pytest

from orbayes.shared import OrbayesError
from orbayes.shared.units import parse_duration, parse_rate, parse_size


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (parse_size, "4MiB", 4194304),
        (parse_size, " 20 KB ", 20000),
        (parse_size, "1.5kib", 1536),
        (parse_size, "77", 77),
        (parse_rate, "9.6kbit/s", 1200),
        (parse_rate, "9600 bps", 1200),
        (parse_rate, "2kB/s", 2000),
        (parse_duration, "7min", 420),
        (parse_duration, "250ms", 0.25),
    ],
)
def test_quantities_read_as_people_type_them(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_size, "-1kB"),
        (parse_size, "1,5MB"),
        (parse_rate, "9600"),
        (parse_rate, "1kb/s"),
        (parse_rate, "1kBps"),
        (parse_duration, "7"),
    ],
)
def test_an_ambiguous_quantity_is_refused(parse, text):
    with pytest.raises(OrbayesError, match="such as"):
        parse(text)
