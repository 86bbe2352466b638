"""What agents have used, and the budgets that bound it."""
