"""The report's sections, each a module and a template of the same name.

A module defines `TITLE`, `IS_COLLAPSED` and `build_context(page)`. That function returns the
template's `context`, or None to omit the section. page.py lists the sections and their HTML ids.
"""
