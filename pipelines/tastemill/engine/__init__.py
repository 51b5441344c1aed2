"""Steps describe work; `build` does whatever of it the lake does not hold yet."""
