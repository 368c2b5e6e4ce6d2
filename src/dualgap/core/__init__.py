"""One solve: formulation + data = instance, solver on a task = answer, bounds = certificate."""
