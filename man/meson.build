install_man('spank_bindd.8')
