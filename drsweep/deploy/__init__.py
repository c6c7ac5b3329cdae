"""Taking a trained model out of the store, and grading new photos with it. No Ray."""
