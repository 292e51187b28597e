"""Results as lists of blocks, rendered as terminal text or notebook HTML."""

from blog_monitor.core import progress
from blog_monitor.views.blocks import View


def show_view(view: View) -> None:
    if progress.is_notebook():
        from blog_monitor.views.html import render_view
    else:
        from blog_monitor.views.terminal import render_view
    render_view(view)
