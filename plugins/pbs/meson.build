install_data('bindd_pbs.py', install_dir: pkglibexecdir)
install_data(
  'classic.py',
  rename: 'pbs-classic',
  install_dir: pkglibexecdir,
  install_mode: 'rwxr-xr-x',
)

foreach input : ['hook.py', 'setup.qmgr.in', 'steer.py', 'steer.qmgr.in']
  configure_file(
    input: input,
    output: input.replace('.in', ''),
    configuration: {'LIBEXECDIR': pkglibexecdir, 'DATADIR': pkgdatadir / 'pbs'},
    install_dir: pkgdatadir / 'pbs',
  )
endforeach
