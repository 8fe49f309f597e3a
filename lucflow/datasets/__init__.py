"""Model inputs: landscape states, features and training samples."""
