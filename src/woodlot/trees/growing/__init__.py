"""The grower: one compiled loop that every forest and single tree comes from."""
