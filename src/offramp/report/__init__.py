"""Figures and the HTML page."""

#: What a page takes up in a folder. It is here because `page` is slow to import.
PAGE_FILES = ("report.html", "figures/*.pdf", "figures/*.svg", "tables/*.csv", "tables/*.tex")
