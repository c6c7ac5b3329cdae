"""A leaderboard as tables and notes for people to read."""
