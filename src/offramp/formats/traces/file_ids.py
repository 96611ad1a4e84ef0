"""Movers' ids in a trace of several files."""

import polars as pl

_MARK = "\x1f"


def within_file(file: str, ids: pl.Series) -> pl.Series:
    """Ids that differ from those of every other file."""
    return f"{file}{_MARK}" + ids


def across_files(samples: pl.DataFrame) -> tuple[pl.DataFrame, bool]:
    """The samples under their final ids, and whether those had to be led by their files' names.

    An id in several files is one mover, unless two of them place it differently at one time.
    """
    time_s, words = pl.col("time_s"), pl.col("id").cast(pl.String).str.split(_MARK)
    parts = samples.group_by("id", "kind").agg(first_s=time_s.min(), last_s=time_s.max())
    parts = parts.with_columns(file=words.list.first(), own=words.list.last()).sort("first_s")
    overlap = (pl.col("first_s") < pl.col("last_s").cum_max().shift()).any().over("own", "kind")
    doubled = samples.join(parts.filter(overlap), on=["id", "kind"])
    # Files cut from one recording may overlap, and then agree on more than a starting place.
    agreed = doubled.filter(pl.col("id").n_unique().over("own", "time_s", "x", "y") > 1)
    agreed = agreed.filter(pl.struct("x", "y").n_unique().over("own") > 1)
    clash = doubled["own"].n_unique() > agreed["own"].n_unique()
    led = pl.lit(clash) & (pl.col("file") != pl.col("own"))
    name = pl.when(led).then(pl.concat_str("file", "own", separator="/")).otherwise("own")
    names = parts.select("id", name=name.cast(samples["id"].dtype)).unique()
    named = samples.join(names, on="id", maintain_order="left")
    return named.drop("id").rename({"name": "id"}), clash
