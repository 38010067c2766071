api_uses = [model_dep]
api_dep = declare_dependency(
  dependencies: api_uses,
  link_with: static_library(
    'api',
    'boost_json.cc',
    'decode.cc',
    'encode.cc',
    'framing.cc',
    'json_parser.cc',
    'messages.cc',
    'object_reader.cc',
    'varlink.cc',
    dependencies: api_uses,
  ),
)
