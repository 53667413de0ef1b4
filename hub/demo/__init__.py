"""A simulated fleet of agents. No model is called and no tool is run: it is all scripted."""
