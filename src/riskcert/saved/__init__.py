"""A certificate on disk: model.json, certificate.json and report.html, in one folder."""

from riskcert.saved.folder import load, load_with_source, save

__all__ = ["load", "load_with_source", "save"]
