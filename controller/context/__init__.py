"""What effects work with: the forge, the git mirror, checkouts, commands, agents and people's permissions."""
