"""A table and a recipe become a scored model here. Start reading at `pipeline`."""
