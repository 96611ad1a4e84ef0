"""Milliseconds to decide a cycle, to forecast and to fine-tune, with 60 vehicles in the jam."""

from offramp.cli.common import print_table
from offramp.papers.crossing_times import decision_times
from offramp.papers.sizes import Size
from offramp.report.tables import cell

if __name__ == "__main__":
    page = decision_times(size=Size.FULL)
    times = page.parts[0].tables["times"]
    print(page.finding)
    print_table(("job", "ms", "the paper's ms"), ([*map(cell, row)] for row in times.rows()))
