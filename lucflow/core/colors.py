"""Default class colours: conventional ones for recognised names, and otherwise distinct ones."""

import colorsys
import re
from collections.abc import Sequence

# The first pattern that matches a class name selects its candidate colours.
_COLORS_BY_NAME_PATTERN = {
    r"\b(no[nt]?|un).?(forest|veg|urban|built|developed)|deforest|cleared|other|^open$": (
        "#eedd88",
        "#d9c7a5",
    ),
    r"agroforest|plantation|palm|rubber|orchard|garden|reforest": (
        "#999933",
        "#44aa99",
        "#aa4499",
        "#cc79a7",
        "#882255",
        "#9e7bd1",
    ),
    r"water|river\b|lake|\bsea\b|ocean|[aá]gua|\beau\b|wasser": ("#0072b2", "#56b4e9", "#332288"),
    r"wetland|marsh|swamp|mangrove|flooded": ("#7fcdbb", "#2c9ca0", "#b5e0e8"),
    r"forest|trees|wood|bosque|florest|forêt|wald": ("#117733", "#4fa357", "#8fcb8b", "#0a4420"),
    r"built|urban|settlement|residential|industr|town|city|developed|artificial|imperv": (
        "#d55e00",
        "#a11d21",
        "#f08a70",
    ),
    r"agricultur|crop|rice|farm|soy": ("#eedd88", "#e69f00", "#f7c59f", "#c9a227"),
    r"vegeta|green": ("#4fa357", "#8fcb8b", "#c5d86d"),
    r"grass|pasture|savann|shrub|range": ("#c5d86d", "#b08d57", "#e6f0b0", "#7d8b3f"),
    r"bare|barren|open|sand|rock|min(e|ing)": ("#bbbbbb", "#777777", "#6e5544"),
}
# Colour-blind-safe colours from the palettes of Okabe and Ito, and of Paul Tol.
_PALETTE = (
    "#cc79a7",
    "#56b4e9",
    "#e69f00",
    "#332288",
    "#44aa99",
    "#882255",
    "#999933",
    "#aa4499",
    "#777777",
    "#0072b2",
    "#117733",
    "#d55e00",
    "#eedd88",
)
_GOLDEN_ANGLE_FRACTION = 0.381966  # of the hue circle


def choose_default_color(class_name: str, used_colors: Sequence[str]) -> str:
    """Return a "#rrggbb" colour for `class_name`.

    It is the first of the name's conventional colours, then of the palette, that is not in
    `used_colors`. If all are used, a colour is generated.
    """
    conventional_colors = next(
        (
            colors
            for pattern, colors in _COLORS_BY_NAME_PATTERN.items()
            if re.search(pattern, class_name, re.IGNORECASE)
        ),
        (),
    )
    for color in (*conventional_colors, *_PALETTE):
        if color not in used_colors:
            return color
    hue = len(used_colors) * _GOLDEN_ANGLE_FRACTION % 1
    lightness = 0.3 + len(used_colors) % 3 / 4.5
    channels = colorsys.hls_to_rgb(hue, lightness, s=0.55)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
