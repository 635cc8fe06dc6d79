stage: probe
