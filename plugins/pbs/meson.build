install_data('bindd_pbs.py', install_dir: pkglibexecdir)
install_data(
  'classic.py',
  rename: 'pbs-classic',
  install_dir: pkglibexecdir,
  install_mode: 'rwxr-xr-x',
)

foreach input, output : {'hook.py': 'hook.py', 'setup.qmgr.in': 'setup.qmgr'}
  configure_file(
    input: input,
    output: output,
    configuration: {'LIBEXECDIR': pkglibexecdir, 'HOOK': pkgdatadir / 'pbs' / 'hook.py'},
    install_dir: pkgdatadir / 'pbs',
  )
endforeach
