"""Everything that runs on Ray: joins hubs, training, search and the store."""
