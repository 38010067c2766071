# Examples only, so that installing never touches a site's own configuration.
install_data('alerts.yml', 'bindd.json', 'verifier.py', install_dir: pkgdatadir / 'examples')
