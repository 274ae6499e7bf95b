"""Offline pages about a model, made from its summary and details alone."""

from proxflow.report.page import Page
from proxflow.report.rendering import path_html, report_html, write_report

__all__ = ["Page", "path_html", "report_html", "write_report"]
