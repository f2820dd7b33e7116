"""The `oilbird` command. Each verb is a thin module that imports its workflow only when it runs."""
