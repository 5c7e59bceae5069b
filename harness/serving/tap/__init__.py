"""What stands between an agent and its model, in a test and in deployment."""
