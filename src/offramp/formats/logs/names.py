"""What each column of an offloading log is, going by its name."""

import re

import polars as pl

from offramp.formats.options import DELAY_UNITS
from offramp.formats.tables.columns import column_key, column_words, unit_of

ROUTE = ("route", "decision", "offloading_decision")
RESULT = ("success", "result", "succeeded", "successful", "ok", "status", "status_code", "outcome")
RUN = ("run", "run_id", "drive", "drive_id", "trip", "trip_id")
TIME = ("time", "timestamp", "datetime", "t")
DELAY = ("delay", "latency", "service_time", "response_time", "rtt", "round_trip")
#: Columns that mark the tasks that failed: by a flag either way, a code but 0, or HTTP's status.
_OF_A_TASK = "(is|was|has)?(packet|pkt|request|req|task|message|msg|probe|frame|reply)?({})(flag)?"
LOST = _OF_A_TASK.format("lost|loss|dropped|drop|failed|fail|failure|error|timeout|timedout")
ARRIVED = _OF_A_TASK.format("delivered|received|acked|answered|replied")
EXIT_CODES = ("exitcode", "exitstatus", "returncode", "errorcode", "errno")
HTTP = ("httpstatus", "httpcode", "httpstatuscode", "statuscode", "responsecode", "status")

#: EdgeCloudSim's columns under our names, with what turns its units into ours.
EDGECLOUDSIM = {
    "TaskLength": ("work_gi", 1e-3),
    "TaskInput": ("upload_kb", 1),
    "TaskOutput": ("download_kb", 1),
    "WLANUploadDelay": ("wlan_up_s", 1),
    "WLANDownloadDelay": ("wlan_down_s", 1),
    "WANUploadDelay": ("wan_up_s", 1),
    "WANDownloadDelay": ("wan_down_s", 1),
    "GSMUploadDelay": ("cell_up_s", 1),
    "GSMDownloadDelay": ("cell_down_s", 1),
    "AvgEdgeUtilization": ("edge_utilisation_pct", 1),
    "NumOffloadedTask": ("recent_tasks", 1),
    "ServiceTime": ("delay_s", 1),
}
ROUTE_NAMES = {"edge": "edge", "cloudrsu": "cloud-rsu", "cloudviarsu": "cloud-rsu"}
ROUTE_NAMES |= {"local": "local", "cloudcell": "cloud-cell", "cloudviagsm": "cloud-cell"}

_IDENTIFYING_WORDS = {"id", "uuid", "guid", "index", "idx", "seed", "timestamp", "date", "unnamed"}
_IDENTIFIERS = {*map(column_key, RUN), "vehicle", "task", "unit", "host", "row", "option"}
_IDENTIFIERS |= {"vehiclelocation", "selectedhostid", "vehicleid", "taskid", "seq", "session"}
#: The outcome and its parts. Qualified, as in `last_delay_s`, they describe earlier tasks.
_AFTERWARDS = re.compile(
    r"(total|actual|measured|observed|final|e2e|endtoend|task)?"
    r"((processing|execution|exec|computation|transmission|propagation|service|response|completion"
    r"|finish|end|wait|waiting|queueing|queuing)(wait)?(time|delay)?|(compute|queue|upload|download)time"
    r"|delay|latency|rtt|roundtrip|duration|elapsed|slack|heard|(finished|completed|received)(at)?"
    r"|success|succeeded|successful|result|ok|status|statuscode|outcome|fate|fail|failed|failure"
    r"|late|dropped|missed|ontime|deadlinemet|timedout|qoe|reward|energy|energyj|retries|retrycount)"
)


def why_not_a_feature(cells: pl.Series) -> str | None:
    """Why a column is no feature unless the user names it."""
    words = column_words(cells.name)
    quantity = "".join(words[:-1] if unit_of(cells.name, DELAY_UNITS) else words)
    if _AFTERWARDS.fullmatch(quantity):
        return "known only afterwards"
    if words[:1] in (["probability"], ["propensity"]):
        return "how the route was chosen"
    named = column_key(cells.name) in _IDENTIFIERS or _IDENTIFYING_WORDS & set(words)
    timed = quantity in TIME or cells.dtype in (pl.Date, pl.Datetime, pl.Time)
    counts_rows = cells.dtype.is_integer() and 20 <= (cells.diff() > 0).sum() == len(cells) - 1
    if named or timed or counts_rows:
        return "an identifier"
    return None if cells.count() else "empty"
