"""From a photo's bytes to pixels: decoding, finding the retina, recipe steps and stored variants."""
