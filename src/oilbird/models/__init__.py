"""Networks and their inference. Each module imports its own libraries, which the `learn` extra installs."""
