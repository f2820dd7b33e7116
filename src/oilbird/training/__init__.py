"""The trainer, and one task for each kind of model. docs/learning.md describes them."""
