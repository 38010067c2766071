install_data('bindd_shepherd.py', install_dir: pkglibexecdir)

foreach source, name : {
  'enlist.py': 'enlist',
  'epilog.sh': 'gridengine-epilog',
  'helper.py': 'gridengine-helper',
  'jsv.py': 'gridengine-jsv',
  'prolog.py': 'gridengine-prolog',
  'sensor.py': 'gridengine-sensor',
  'setup.sh': 'gridengine-setup',
  'starter.sh': 'starter',
}
  install_data(source, rename: name, install_dir: pkglibexecdir, install_mode: 'rwxr-xr-x')
endforeach

install_data('bindd-gridengine.socket', install_dir: unitdir)
configure_file(
  input: 'bindd-gridengine@.service.in',
  output: 'bindd-gridengine@.service',
  configuration: {'LIBEXECDIR': pkglibexecdir},
  install_dir: unitdir,
)
