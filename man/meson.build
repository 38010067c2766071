install_man('spank_bindd.8')
install_man('bindd.8', 'bindd.json.5', 'io.bindd.Agent.7')
install_man('bindctl.1')
