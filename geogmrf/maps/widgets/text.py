"""Text in the page. Whatever comes from the user's data is escaped here."""

from html import escape

import ipywidgets


class Text(ipywidgets.HTML):
    """Shows a string as it is. ipywidgets' own Label would typeset what stands between dollar signs."""

    def __init__(self, style_class: str, text: str = "") -> None:
        super().__init__()
        self.add_class(style_class)
        self.say(text)

    def say(self, text: str) -> None:
        self.value = escape(text)


def row(*children: ipywidgets.Widget, style_class: str = "gmrf-row") -> ipywidgets.HBox:
    return ipywidgets.HBox(children).add_class(style_class)


def button(label: str, tooltip: str, icon: str = "") -> ipywidgets.Button:
    return ipywidgets.Button(description=label, tooltip=tooltip, icon=icon)


def set_visible(widget: ipywidgets.DOMWidget, visible: bool) -> None:
    widget.layout.display = None if visible else "none"
