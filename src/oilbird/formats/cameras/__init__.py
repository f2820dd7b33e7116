"""Recordings of a camera, alone or beside a radar."""
