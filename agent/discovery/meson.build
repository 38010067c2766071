discovery_dep = model_dep
