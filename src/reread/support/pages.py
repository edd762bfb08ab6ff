"""The templating that reread's HTML pages share. Their common styles are in `templates/base.css`."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from reread.support.amounts import counted


def page_environment(package: str) -> Environment:
    """Return an environment for a package's templates and the shared ones. It escapes every value."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["counted"] = counted
    return environment
