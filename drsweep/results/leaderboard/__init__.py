"""From a store's records to ranked and compared trials."""
