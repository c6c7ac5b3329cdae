"""Everything that is computed from stored records: leaderboards, statistics, exports and the report."""
