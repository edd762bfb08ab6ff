"""A query and its result, as a caller gets them."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class QueryResult:
    sql: str
    columns: list[str]
    rows: list[list[Any]]  # numbers, text and None; dates and times are ISO text
    unparsed: int  # the lines and values of the query's tables that could not be read
