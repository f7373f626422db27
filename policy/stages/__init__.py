"""The stages of which pipelines are made. A stage's module has its decision, and its steps' transitions."""
