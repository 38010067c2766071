install_data('slurm_extra.py', 'slurm_steering.py', install_dir: pkglibexecdir)
foreach source, name : {'publish.py': 'slurm-publish', 'survey.py': 'slurm-survey'}
  install_data(source, rename: name, install_dir: pkglibexecdir, install_mode: 'rwxr-xr-x')
endforeach

install_data('sizing.lua', 'usable_nodes.lua', install_dir: pkgdatadir / 'slurm')
configure_file(
  input: 'bindd.lua',
  output: 'bindd.lua',
  configuration: slurm_paths,
  install_dir: pkgdatadir / 'slurm',
)

install_data('bindd-slurm-survey.timer', install_dir: unitdir)
foreach unit : ['bindd-slurm-publisher.service', 'bindd-slurm-survey.service']
  configure_file(input: unit + '.in', output: unit, configuration: slurm_paths, install_dir: unitdir)
endforeach
