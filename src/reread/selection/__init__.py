"""Pick what the model is shown of a long input. A strategy names one of these selectors."""

from reread.selection.query.selector import Query
from reread.selection.search import Search
from reread.selection.selector import Selector
from reread.selection.sweep import Sweep

SELECTORS: dict[str, type[Selector]] = {"all": Selector, "search": Search, "sweep": Sweep, "query": Query}
