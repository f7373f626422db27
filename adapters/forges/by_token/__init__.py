"""What forges have in common when Mergewright works as an ordinary account with an access token."""
