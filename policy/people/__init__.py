"""The rules about people: who may start or steer a workflow, what their words do, and what they are told."""
