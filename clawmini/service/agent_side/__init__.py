"""What a running agent may ask of clawmini."""
