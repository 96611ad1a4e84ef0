"""Columns of a log that give the outcome away, and so were not known when the task was sent.

A model that sees one scores perfectly and predicts nothing. The data alone cannot tell a cause of
the delay from an effect that follows it as closely, so columns that name a cause need more proof.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
import polars as pl

from offramp.arrays import Bools, Floats
from offramp.formats.tables.columns import column_words
from offramp.formats.tables.times import epoch_unit
from offramp.models.features import OBSERVABLE
from offramp.models.history import History

#: Words of columns that hold a size, the radio's state or a distance, and so no time at all.
_PHYSICAL = {"kb", "mb", "bytes", "bits", "gi", "mi", "cycles", "db", "dbm", "m", "km"}
#: Words of earlier tasks, and of estimates made beforehand.
_EARLIER = re.compile(r"last|prev(ious)?|prior|recent|lag\d*|expected|est(imated?)?|pred(ict\w*)?")
#: Words of the delay's usual causes: the task, the radio, the road and the load on servers.
_CAUSES = re.compile(
    r"size|payload|work|len(gth)?|deadline|(mega)?pixels|resolution|objects|flops|complexity"
    r"|bandwidth|sinr|snr|rs(rp|rq|si)|cqi|mcs|signal|coverage|handover|rat|[345]g|lte|wifi|hops"
    r"|distance|speed|density|users|clients|vehicles|neighbou?rs|concurren\w+|congestion|busy"
    r"|load|backlog|util(i[sz]ation)?|cpu|gpu|queue|depth|flight|pending|unanswered|[kmg]?hz"
)
#: A time spent in a queue or on a processor is a part of the delay, and no cause of it.
_SPENT = re.compile(r"\b(queue|cpu|gpu|busy|work|load|handover) .*\b(time|wait|delay|[mu]?s)$")
_ROWS_SEARCHED, _FEWEST_ROWS, _FEWEST_OF_A_KIND, _FEW_VALUES = 20_000, 30, 5, 12
#: Beside the log's own time, a clock is compared with this many that follow it.
_NEIGHBOURS = 8
#: Correlations that give the outcome away: that of a flag, and of a cut through many values.
_FLAG, _CUT = 0.9, 0.97
#: With the delay: that of ranks, of ranks where the values are about the delay's too, of those of
#: a supposed cause, and of a formula in several columns.
_RANKS, _RANKS_TO_SCALE, _COPY, _FORMULA = 0.98, 0.9, 0.998, 0.9995
#: The factor within which values are the delay's own: in any column, a cause, an earlier delay.
_ABOUT, _NEAR, _SAME = 2.0, 1.1, 1.001


def find_leaks(history: History, time_s: Floats) -> dict[str, str]:
    """How each such feature gives the outcome away, on any route. Each run is in order of time."""
    order = np.argsort(history.run, kind="stable")
    parts = [np.arange(len(order))]
    if len(routes := np.unique(history.route)) > 1:
        # Only by the delay: one route's failures may honestly follow one link's saturation.
        parts += [np.flatnonzero(((history.route == r) & history.success)[order]) for r in routes]
    leaks: dict[str, str] = {}
    for part in (part for part in parts if len(part) >= _FEWEST_ROWS):
        places = np.sort(np.random.default_rng(0).permutation(part)[:_ROWS_SEARCHED])
        own, before = history[order[places]], history[order[places - 1]]
        columns = zip(history.features, own.values.T, strict=True)
        sample = {name: values for name, values in columns if name not in leaks}
        leaks |= _leaks_among(sample, time_s[order[places]], own, before)
    return leaks


def _leaks_among(
    sample: Mapping[str, Floats], time_s: Floats, own: History, before: History
) -> dict[str, str]:
    # What offramp itself records is observed beforehand. Others may log the reply's size after.
    suspects = [name for name in sample if name not in OBSERVABLE or name == "download_kb"]
    leaks = dict(_stamps(sample, suspects, time_s, own, before))
    for name in suspects:
        if name not in leaks and (how := _gives_away(sample[name], own, before, name)):
            leaks[name] = how
    rest = {name: values for name, values in sample.items() if name not in leaks}
    for name, values in list(rest.items()):  # records of the past extrapolate a smooth delay
        if _correlation(values, before.delay_s) >= max(_correlation(values, own.delay_s), _FLAG):
            del rest[name]
    while len(terms := _formula(rest, own.delay_s)) > 1:
        if not (guilty := [name for name in terms if name in suspects and not _is_cause(name)]):
            break
        for name in guilty:
            others = " and ".join(term for term in terms if term != name)
            leaks[name] = f"gives the delay away, with {others}"
            del rest[name]
    return leaks


def _says(name: str, word: re.Pattern[str]) -> bool:
    return any(map(word.fullmatch, column_words(name)))


def _is_physical(name: str) -> bool:
    return not _PHYSICAL.isdisjoint(column_words(name))


def _is_cause(name: str) -> bool:
    usual = _says(name, _CAUSES) and not _SPENT.search(" ".join(column_words(name)))
    return usual or _is_physical(name) or _says(name, _EARLIER)


def _stamps(
    sample: Mapping[str, Floats],
    suspects: Sequence[str],
    time_s: Floats,
    own: History,
    before: History,
) -> Iterator[tuple[str, str]]:
    """Unix times, and pairs of clocks whose difference gives the outcome away."""
    clocks = {"": time_s}
    for name in suspects:
        known = sample[name][np.isfinite(sample[name])]
        if (distinct := len(np.unique(known))) < 2:
            continue
        rising = (known[20:] >= known[:-20]).mean() if len(known) >= _FEWEST_ROWS else 0.0
        # Cycles, hertz and bytes are as large as Unix times, but neither rise nor huddle.
        huddled = np.ptp(known) < (0.1 if rising > 0.9 else 0.01) * known.min()
        if huddled and epoch_unit(known.min()) and not _is_cause(name):
            yield name, "a time stamp"
        elif distinct > len(known) / 2 and rising > 0.75:
            clocks[name] = sample[name]
    for (n, (one, first)), (m, (other, second)) in combinations(enumerate(clocks.items()), 2):
        if n and m - n > _NEIGHBOURS:
            continue
        both = np.isfinite(first + second)
        if both.sum() >= _FEWEST_ROWS and _correlation(first, second) > 0.95:
            scale = _nearest_unit(first[both].std() / second[both].std())
            if _gives_away((second * scale - first).round(9), own, before):
                yield from ((name, "a time stamp") for name in (one, other) if name)


def _gives_away(values: Floats, own: History, before: History, name: str = "") -> str | None:
    """`before` is each previous row's outcome. An honest record of the past follows that."""

    def beyond_the_past(now: float, past: float, threshold: float) -> bool:
        return now >= threshold and 1 - now < (1 - past) / 2

    is_cause = _is_cause(name)
    many = len(np.unique(values[np.isfinite(own.delay_s)])) > _FEW_VALUES
    factor = _SAME if _says(name, _EARLIER) else _NEAR if is_cause else _ABOUT
    to_scale = many and not _is_physical(name) and _factor_from(values, own.delay_s) < factor
    if to_scale or not is_cause:
        now, past = (abs(_correlation(_ranks(values), _ranks(o.delay_s))) for o in (own, before))
        threshold = _COPY if is_cause else _RANKS_TO_SCALE if to_scale else _RANKS
        step = _is_a_step_of(values, own.delay_s) and now > past
        if step or beyond_the_past(now, past, threshold):
            return "gives the delay away"
    for kind in (lambda o: o.success, lambda o: np.isfinite(o.delay_s)):
        outcome, previous = kind(own), kind(before)
        if min(outcome.sum(), (~outcome).sum()) < _FEWEST_OF_A_KIND:
            continue
        for flag, threshold in _flags(values, outcome, name):
            now, past = (abs(_correlation(flag, target)) for target in (outcome, previous))
            if beyond_the_past(now, past, threshold):
                return "gives the outcome away"
        if not is_cause and _marks_failures(values, outcome):
            return "gives the outcome away"
    return None


def _flags(values: Floats, outcome: Bools, name: str) -> Iterator[tuple[Bools, float]]:
    """The yes-or-no questions about a column that might match the outcome."""
    yield np.isnan(values), _FLAG
    levels, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    few, is_cause = len(levels) <= _FEW_VALUES, _is_cause(name)
    if _is_physical(name):
        yield values == 0, _FLAG  # nothing came back
    if is_cause and few:
        return  # such as one kind of task that is always late
    for side in outcome, ~outcome:
        yield level == np.bincount(level[side]).argmax(), _FLAG
    if few:
        yield (np.bincount(level, outcome) / counts > 0.5)[level], _FLAG
    elif not is_cause:
        for share in outcome.mean(), 1 - outcome.mean():
            yield values > np.nanquantile(values, share), _CUT


def _marks_failures(values: Floats, success: Bools) -> bool:
    """As an error code does: one value on every success, and others on many failures.

    An outage does that too, but lasts from row to row.
    """
    _, level = np.unique(values, return_inverse=True)
    marked = level != np.bincount(level[success]).argmax()
    if marked[success].any() or marked.sum() < max(20, 0.2 * (~success).sum()):
        return False
    return success.mean() > 0.25 and marked[1:][marked[:-1]].mean() < 0.8


def _is_a_step_of(values: Floats, delay_s: Floats) -> bool:
    """Whether a few values cut the delays into bands that touch, as `slow` or `retries` do."""
    rows = pl.DataFrame({"value": values, "delay": delay_s}).filter(pl.col("delay").is_finite())
    if not 1 < rows["value"].n_unique() <= _FEW_VALUES:
        return False
    delay = pl.col("delay")
    bands = rows.group_by("value").agg(
        rows=pl.len(), low=delay.quantile(0.02), high=delay.quantile(0.98), spread=delay.std()
    )
    bands = bands.filter(pl.col("rows") >= 2 * _FEWEST_OF_A_KIND).sort("low")
    low, high, spread = bands.select("low", "high", "spread").to_numpy().T
    gaps = low[1:] - high[:-1]
    return len(gaps) > 0 and bool((gaps >= 0).all() and gaps[0] < spread[:2].min())


def _factor_from(values: Floats, delay_s: Floats) -> float:
    """The usual factor between a column and the delay itself, in the nearest unit of time."""
    both = (values > 0) & (delay_s > 0)
    ratios = values[both] / delay_s[both]
    if not len(ratios) or np.median(ratios) < 1 / _ABOUT:
        return np.inf
    return float(np.exp(np.median(abs(np.log(ratios / _nearest_unit(np.median(ratios)))))))


def _nearest_unit(ratio: float) -> float:
    return 1000.0 ** round(np.log10(ratio) / 3)


def _formula(sample: Mapping[str, Floats], delay_s: Floats) -> list[str]:
    """The fewest columns whose weighted sum, or product, is the delay: its parts, or a rate."""
    finished = delay_s > 0
    for form in np.asarray, np.log:
        with np.errstate(all="ignore"):
            terms = {name: form(values[finished]) for name, values in sample.items()}
        terms = {n: v for n, v in terms.items() if len(v) and np.isfinite(v).mean() > 0.95}
        table = np.column_stack([form(delay_s[finished]), *terms.values()])
        table = table[np.isfinite(table).all(axis=1)]
        if len(terms) < 2 or len(table) < max(_FEWEST_ROWS, 5 * len(terms)):
            continue
        table = (table - table.mean(axis=0)) / (table.std(axis=0) + 1e-300)
        moments = table.T @ table / len(table) + 1e-9 * np.eye(table.shape[1])
        # The inverse holds the share of variance left unexplained, and what dropping a term adds.
        inverse, names = np.linalg.inv(moments), list(terms)
        if not table[:, 0].any() or 1 / inverse[0, 0] > 1 - _FORMULA**2:
            continue
        while len(names) > 1:
            without = 1 / (inverse[0, 0] - inverse[0, 1:] ** 2 / inverse.diagonal()[1:])
            if without.min() > 1 - _FORMULA**2:
                break
            drop = without.argmin() + 1
            inverse -= np.outer(inverse[drop], inverse[drop]) / inverse[drop, drop]
            inverse = np.delete(np.delete(inverse, drop, 0), drop, 1)
            del names[drop - 1]
        return names
    return []


def _ranks(values: Floats) -> Floats:
    return pl.Series(values, nan_to_null=True).rank().to_numpy()


def _correlation(one: Floats | Bools, other: Floats | Bools) -> float:
    """Over the rows that have both. Zero where it is undefined."""
    both = np.isfinite(one) & np.isfinite(other)
    if both.sum() < _FEWEST_ROWS:
        return 0.0
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.corrcoef(one[both], other[both])[0, 1]))
