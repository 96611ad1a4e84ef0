import numpy as np
import polars as pl
import pytest

from offramp.formats.logs.reader import LogOptions, read_logs

ROWS, DEADLINE_MS = 1500, 150
random = np.random.default_rng(0)
SIZE = random.uniform(10, 500, ROWS).round(1)
DELAY = random.lognormal(4.6, 0.6, ROWS).round(1)
LATE, LOST = DELAY > DEADLINE_MS, random.random(ROWS) < 0.1
SENT = np.cumsum(random.uniform(50, 150, ROWS)).round(1)
PART = (DELAY * random.uniform(0.1, 0.9, ROWS)).round(2)
NOISE, COIN = random.normal(size=ROWS), random.random(ROWS)
#: A delay that changes slowly, so that the last one foretells the next.
DRIFT = 100 * np.exp(np.sin(np.arange(ROWS) / 40) + NOISE / 100)
CARS = np.where(np.arange(ROWS) % 2, DRIFT, DRIFT[::-1] / 2)


@pytest.fixture
def read(tmp_path):
    def read(columns, delay=DELAY, **options):
        table = pl.DataFrame({"size_kb": SIZE, **columns, "latency_ms": delay}, nan_to_null=True)
        table.write_csv(tmp_path / "log.csv")
        return read_logs(
            [tmp_path / "log.csv"], LogOptions(deadline_s=DEADLINE_MS / 1e3, **options)
        )

    return read


LEAKS = {
    "a copy with an overhead": {"a": DELAY + 2 + NOISE},
    "in seconds": {"a": DELAY / 1000},
    "most of it": {"a": DELAY * (0.6 + 0.3 * COIN)},
    "a score": {"a": np.exp(-DELAY / 200)},
    "under an innocent name": {"load": DELAY + 1, "last_delay_ms": DELAY},
    "a flag": {"a": LATE},
    "a flag with mistakes": {"a": LATE ^ (COIN < 0.015)},
    "a flag for another deadline": {"a": DELAY > 250},
    "retries": {"a": DELAY // 120},
    "codes in no order": {"a": np.where(LATE, 2, 1) + 2 * (COIN < 0.5)},
    "a code on some failures": {"a": 7 * (LATE & (COIN < 0.5))},
    "a value only when late": {"a": np.where(LATE, COIN, np.nan)},
    "nothing received when late": {"reply_bytes": np.where(LATE, 0, 1000 * COIN)},
    "a reply of one size, or none": {"download_kb": np.where(LATE, 0, 20)},
    "time on the processor": {"cpu_time_ms": 0.7 * DELAY + NOISE},
    "a rate": {"a": (SIZE / DELAY).round(4)},
    "two parts": {"a": PART, "b": DELAY - PART},
    "three parts": {"a": PART * COIN, "b": DELAY - PART, "c": PART * (1 - COIN)},
    "two clocks": {"a": SENT, "b": SENT + DELAY},
    "clocks in two units and zones": {"a": SENT / 1000, "b": SENT + DELAY + 5000 + NOISE},
    "a reply's clock beside the log's": {"time_s": SENT / 1000, "b": SENT + DELAY},
    "Unix times": {"a": 1.7e12 + SENT, "b": 1.7e12 + SENT + DELAY},
}


@pytest.mark.parametrize("leak", LEAKS)
@pytest.mark.parametrize("order", [slice(None), np.argsort(COIN)], ids=["in order", "shuffled"])
def test_a_column_that_gives_the_outcome_away_is_left_out(read, leak, order):
    columns = {name: values[order] for name, values in ({"size_kb": SIZE} | LEAKS[leak]).items()}
    log = read(columns, DELAY[order])
    assert log.history.features == ("size_kb",)
    assert log.unused.keys() == LEAKS[leak].keys() - {"time_s"}


def test_a_mark_on_lost_tasks_is_left_out(read):
    log = read({"a": np.where(LOST, 504, 200)}, np.where(LOST, np.nan, DELAY))
    assert log.unused == {"a": "gives the outcome away"}


def test_a_column_that_gives_one_route_away_is_left_out(read):
    edge = COIN < 0.5
    log = read({"route": np.where(edge, "edge", "local"), "a": np.where(edge, DELAY - 1, NOISE)})
    assert log.unused == {"a": "gives the delay away"}


def test_a_user_may_name_it_all_the_same(read):
    assert read({"a": DELAY}, features=["a"]).history.features == ("a",)


HONEST = {
    "the last delay": ({"a": np.roll(DRIFT, 1), "b": np.roll(DRIFT, 3)}, DRIFT),
    "whether the last was late": ({"a": np.roll(DRIFT, 1) > DEADLINE_MS}, DRIFT),
    "a size that sets the delay": ({"upload_bytes": 1000 * SIZE}, 20 + SIZE),
    "a size and a rate that do": ({"bandwidth": 1 + COIN}, SIZE / (1 + COIN)),
    "a strong cause of any name": ({"a": COIN}, 100 + 100 * COIN + 8 * NOISE),
    "kinds of task that lie apart": ({"a": COIN < 0.5}, 20 + 60 * (COIN < 0.5) + NOISE),
    "an outage": ({"a": np.arange(ROWS) % 300 < 30}, DELAY + 500 * (np.arange(ROWS) % 300 < 30)),
    "the last delay of each of two cars": ({"last_delay_s": np.roll(CARS, 2) / 1000}, CARS),
    "a close estimate": ({"est_delay_ms": DELAY * np.exp(NOISE / 10)}, DELAY),
    "a queue that sets the delay": ({"queue": SIZE.round()}, 20 + SIZE / 2 + NOISE),
    "a slow network": ({"is_4g": COIN < 0.3}, np.where(COIN < 0.3, 300, 40) + 5 * NOISE),
    "numbers as large as Unix times": ({"a": 2e9 + 1e8 * COIN, "hz": 3.5e9 + LOST}, DELAY),
    "an odometer and a battery": ({"a": SENT * 0.013, "b": 100 - SENT / 1e4 + NOISE}, DELAY),
}


@pytest.mark.parametrize("cause", HONEST)
def test_an_honest_feature_stays_however_strong(read, cause):
    assert read(*HONEST[cause]).unused == {}


def test_public_logs_keep_their_features(public_data):
    drives = read_logs([public_data / "5g-delay/train.csv"], LogOptions(deadline_s=0.03))
    assert drives.unused == {"area": "text"}
    simulated = read_logs(
        sorted((public_data / "edgecloudsim/history").glob("[26]00_*")), LogOptions()
    )
    assert len(simulated.history.features) == 12
