"""Rules for what git stores: commit messages, reverts and submodules."""
