"""Front ends: each turns one kind of measurement into motion."""
