"""One module for each framework. Each imports its framework, which you install yourself."""
