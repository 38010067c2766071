protocol_dep = model_dep
