placement_dep = model_dep
