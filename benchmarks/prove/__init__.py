"""How often `spanjury prove` confirms a planted fault, and how often something else."""
