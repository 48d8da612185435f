"""Perfetto's protobuf, recorded and converted, with Perfetto's own importer as the judge."""
