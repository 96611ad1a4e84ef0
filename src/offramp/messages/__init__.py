"""What users are told: the error that they are meant to see, notices and progress."""
