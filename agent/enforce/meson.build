enforce_dep = model_dep
