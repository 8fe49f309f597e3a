"""The Jinja environment of the reports."""

import jinja2

from lucflow.report import formatting

_TEMPLATE_FILTERS = (
    formatting.describe_models,
    formatting.format_distance,
    formatting.format_estimate,
    formatting.format_integer,
    formatting.format_list,
    formatting.format_number,
    formatting.format_percent,
    formatting.format_quantity,
    formatting.format_signed,
)


def create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lucflow", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {function.__name__: function for function in _TEMPLATE_FILTERS}
    return environment
