"""What a run will do, decided once from the recipe, the data and the checkpoint."""
