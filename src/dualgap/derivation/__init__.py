"""From a primal alone to its risk as a cone program, its dual, and bounds on its optimum."""
