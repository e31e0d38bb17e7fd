"""The report: one self-contained HTML file that describes a model."""

from lexmill.eval.report.page import write_report

__all__ = ["write_report"]
