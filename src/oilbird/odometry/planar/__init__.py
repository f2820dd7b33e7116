"""Registration of weighted points in the plane, for any radar."""
