"""A seeded simulation of three workers beside an unreliable forge.

Real: the policy, the store and its SQL (on SQLite in memory), intake, polling, the reconcile loop, every effect,
every task, the gates, and the messages. Stand-ins in memory: the forge, git, the sandbox, the agent, the secret
scanner, the job queue and time. The same seed gives the same run.

    python -m tests.resilience.simulation FIRST_SEED COUNT
"""
