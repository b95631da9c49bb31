"""The pandas extension arrays that hold ragged cells, and the cells themselves."""
