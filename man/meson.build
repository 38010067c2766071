install_man(
  'bindctl.1',
  'bindd.json.5',
  'bindd-request.7',
  'io.bindd.Agent.7',
  'bindd.8',
  'spank_bindd.8',
)
