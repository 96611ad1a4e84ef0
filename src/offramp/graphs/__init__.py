"""Tasks with parts: graphs of subtasks, and the files that describe them."""
