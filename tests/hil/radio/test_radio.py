import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from orbayes.hil.radio.channel import Channel, PacketFate
from orbayes.hil.radio.passes import Pass, joined, predict_passes
from orbayes.shared.errors import OrbayesError
from tests.hil.orbits import EPOCH, EQUATORIAL_TLE, POLAR_TLE

offers = st.lists(st.tuples(st.floats(0, 3), st.integers(1, 1000)), min_size=1, max_size=40)


def arrivals_with_times(channel):
    while (time := channel.next_arrival) < math.inf:
        yield from ((time, frame) for frame in channel.arrivals(time))


@given(offers, st.floats(10, 1e5), st.floats(0, 2))
def test_bytes_arriving_in_any_window_never_exceed_the_rate(offers, rate, latency):
    channel = Channel(rate, latency=latency)
    now = 0
    for pause, size in offers:
        now += pause
        channel.send(bytes(size), now)
    times, sizes = zip(*((time, len(frame)) for time, frame in arrivals_with_times(channel)), strict=True)

    assert list(sizes) == [size for _, size in offers]
    times = (latency, *times)
    for first in range(len(sizes)):
        for last in range(first + 1, len(sizes) + 1):
            assert sum(sizes[first:last]) <= rate * (times[last] - times[first]) + 1e-6


def test_a_frame_arrives_one_latency_after_its_last_bit():
    channel = Channel(1200, latency=0.25)
    channel.send(bytes(600), 10)
    assert channel.arrivals(10.749) == []
    assert channel.arrivals(10.75) == [bytes(600)]


def test_only_frames_wholly_within_a_pass_arrive():
    channel = Channel(100, passes=[Pass(10, 20), Pass(50, 60)])
    for number, start in enumerate([0, 9.5, 15, 19.5, 30, 50, 59]):
        channel.send(bytes([number] * 100), start)
    assert [frame[0] for frame in channel.arrivals(100)] == [2, 5, 6]


def test_losses_and_bit_errors_come_at_their_stated_rates():
    channel = Channel(1e6, loss=0.1, bit_error_rate=1e-4)
    for _ in range(5000):
        channel.send(bytes(1000), 0)
    arrived = channel.arrivals(math.inf)
    flipped = np.unpackbits(np.frombuffer(b"".join(arrived), np.uint8)).sum()

    assert binomtest(5000 - len(arrived), 5000, 0.1).pvalue > 0.001
    assert binomtest(int(flipped), 8000 * len(arrived), 1e-4).pvalue > 0.001
    assert sum(sent.fate == PacketFate.DAMAGED for sent in channel.transmissions) == sum(map(any, arrived))


def test_a_seed_fixes_which_frames_are_lost():
    def fates(seed):
        channel = Channel(1e6, loss=0.5, seed=seed)
        for _ in range(64):
            channel.send(b"frame", 0)
        return [sent.fate for sent in channel.transmissions]

    assert fates(1) == fates(1) != fates(2)


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(1, 10))))
def test_joined_passes_cover_the_same_time_without_touching(spans):
    passes = joined(Pass(start, start + length) for start, length in spans)
    covered = [second for contact in passes for second in range(contact.start, contact.end)]
    assert covered == sorted({start + second for start, length in spans for second in range(length)})
    assert all(passes[n].end < passes[n + 1].start for n in range(len(passes) - 1))


@pytest.mark.parametrize("elevation", [5, 10])
def test_overhead_passes_match_the_geometry_of_a_circular_orbit(elevation):
    earth, turns = 6378.137, 15.22
    radius = (398600.4 * (86400 / turns / (2 * math.pi)) ** 2) ** (1 / 3)
    mask = math.radians(elevation)
    half_arc = math.acos(earth / radius * math.cos(mask)) - mask
    revisit = 86400 / (turns - 1.0027)  # the station turns the same way

    passes = predict_passes(EQUATORIAL_TLE, (0, 90), elevation, None, 86400)[1:-1]

    assert len(passes) >= 12
    assert [p.end - p.start for p in passes] == pytest.approx(
        [half_arc / math.pi * revisit] * len(passes), 0.02
    )
    assert np.diff([p.start for p in passes]) == pytest.approx(revisit, 0.01)


def test_a_pass_in_progress_at_either_end_is_kept():
    site = (63.4, 10.4), 10
    whole = predict_passes(POLAR_TLE, *site, EPOCH, 86400)[0]
    assert predict_passes(POLAR_TLE, *site, EPOCH + timedelta(seconds=whole.start + 10), 20) == (Pass(0, 20),)


@pytest.mark.parametrize(
    ("tle", "cause"),
    [
        (POLAR_TLE.replace("97.4", "87.4"), "checksum"),
        (" ".join(POLAR_TLE.split()), "two lines of 69"),
        (POLAR_TLE.splitlines()[0], "two lines of 69"),
    ],
)
def test_a_mistyped_tle_is_refused(tle, cause):
    with pytest.raises(OrbayesError, match=cause):
        predict_passes(tle, (0, 0), 10, None, 3600)


def test_a_start_after_the_orbit_has_decayed_is_refused():
    with pytest.raises(OrbayesError, match="nearer to its epoch"):
        predict_passes(POLAR_TLE, (0, 0), 10, datetime(2200, 1, 1, tzinfo=UTC), 3600)
